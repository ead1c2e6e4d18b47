#include <gmock/gmock.h>

#include "tests/engine/transform/written.hpp"

namespace fp64sim {
namespace {

using testing::HasSubstr;

TEST(DirectSolve, HasTheEigenvalueAsAPolynomialWhoseLowPowersCancel) {
  Written written(
      "params: {k: 0.1}\nfields: {u: x, p: {boundary: reflect}}\nstep: {solve: p + k * lap(lap(p)) == u, "
      "for: p}");
  EXPECT_THAT(written.after("solves").after("fold").step(), HasSubstr(", each over (1) + (0.1) sx^2\n"));
  EXPECT_TRUE(written.problem().coarse.empty());
}

TEST(DirectSolve, IsLeftToMultigridIfACoefficientVaries) {
  Written written("fields: {u: x, p: 0}\nstep: {solve: u * p - lap(p) == u, for: p}");
  EXPECT_THAT(written.after("solves").step(), testing::Not(HasSubstr("the waves of")));
  EXPECT_FALSE(written.problem().coarse.empty());
}

}  // namespace
}  // namespace fp64sim
