#include "io/arrays/netcdf/classic_array.hpp"
#include "tests/fuzz/array_file.hpp"

int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (fp64sim::netcdf::is_classic({data, size})) read_as_array_file({data, size});
  return 0;
}
