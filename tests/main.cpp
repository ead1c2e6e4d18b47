#include <gmock/gmock.h>

#include "engine/parallel/communicator.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const fp64sim::MpiSession mpi;
  return RUN_ALL_TESTS();
}
