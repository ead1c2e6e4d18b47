#include <gmock/gmock.h>

#include "tests/engine/transform/written.hpp"

namespace fp64sim {
namespace {

TEST(Calculus, TakesEachFluxOnceForBothOfItsCells) {
  Written written("fields: {u: x}\nstep: {u: div(u * grad(u))}");
  EXPECT_EQ(written.step(), "u = div(u * grad(u))\n");
  EXPECT_EQ(written.after("calculus").step(), "%1 = (u + u[x+1]) * (u[x+1] - u)\nu = 0.5 * (%1 - %1[x-1])\n");
}

TEST(Calculus, CopiesAMaterialOnlyIfItsOwnWallsWillNotDo) {
  const auto stages = [](const std::string& rule) {
    Written written("fields: {u: x, k: {boundary: " + rule + "}}\nstep: {u: div(k * grad(u))}");
    return written.after("calculus").problem().step.size();
  };
  EXPECT_EQ(stages("reflect"), 1U);
  EXPECT_EQ(stages("nearest"), 1U);
  EXPECT_EQ(stages("mirror"), 2U);
}

TEST(Calculus, VisitsASharedFactorOnce) {
  Written written(doubling_defines() + "params: {c: 2}\nfields: {u: x}\nstep: {u: div(d40 * grad(d40))}");
  EXPECT_LT(written.after("calculus").step().size(), 5000U);
}

TEST(Walls, BecomeTermsOfTheCellsBesideThem) {
  Written written("fields: {u: {boundary: {x_high: {neumann: 3 / k}}}, k: x}\nstep: {u: 'u[x-1] + u[x+1]'}");
  EXPECT_EQ(written.after("walls").step(), "u = u[x-1] + (u[x+1] + where(7 == ix, 1 * (3 / k), 0))\n");
  EXPECT_EQ(written.problem().fields[0].faces[kX][1].rule, Rule::reflect);
  EXPECT_EQ(written.problem().fields.size(), 2U);
}

TEST(WallLayers, TakeACostlyWallOffTheOtherCells) {
  Written written("fields: {u: {boundary: {x_high: {neumann: -u^4}}}}\nstep: {u: 'u[x+1]'}");
  written.problem().grid.shape[kX] = 100'000;
  const std::string step = written.after("walls").after("wall_layers").step();
  EXPECT_THAT(step, testing::HasSubstr("{u beside walls} from "));
  EXPECT_THAT(step, testing::HasSubstr("\nu = u[x+1] + 0\nu from "));
}

}  // namespace
}  // namespace fp64sim
