#include <gmock/gmock.h>

#include "tests/engine/transform/written.hpp"

namespace fp64sim {
namespace {

std::vector<Equation> equations_after_newton(Written& written) {
  std::vector<Equation> found;
  for_each_stage(written.after("integrators").after("newton").problem().step, [&](const Stage& stage) {
    if (const auto* equation = std::get_if<Equation>(&stage)) found.push_back(*equation);
  });
  return found;
}

TEST(Newton, LeavesALinearEquationAlone) {
  Written written("fields: {k: x, u: 0}\nstep: {solve: 'lap(u) * exp(k) == where(k > 2, u, 1)', for: u}");
  const std::string before = written.step();
  EXPECT_EQ(written.after("newton").step(), before);
}

TEST(Newton, SolvesForAStepAndStoresOnlyCostlySlopes) {
  Written bratu("fields: {u: 0}\nstep: {solve: lap(u) + exp(u) == 0, for: u}");
  const std::vector<Equation> steps = equations_after_newton(bratu);
  ASSERT_EQ(steps.size(), 1U);
  EXPECT_TRUE(steps[0].newton);
  EXPECT_EQ(bratu.problem().fields[steps[0].parts[0].unknown].name, "u's Newton step");
  EXPECT_THAT(bratu.step(), testing::HasSubstr("{u's Newton slope 0} * {u's Newton step}"));
  const Solver solver = bratu.after("solves").problem().solvers.at(0);
  EXPECT_EQ(solver.method, "Newton's method with conjugate gradients");
  EXPECT_THAT(solver.unknowns, testing::ElementsAre(0));

  Written cubic("fields: {u: 0}\nstep: {solve: lap(u) == u^3, for: u}");
  EXPECT_THAT(cubic.after("newton").step(), testing::Not(testing::HasSubstr("slope")));
}

TEST(Newton, CopiesThatAnIntegratorMadeShareTheirLinearSolve) {
  Written written(
      "fields: {u: x, p: 0}\nstep: {integrate: {u: p}, before: {solve: lap(p) == u + p^3, for: p}}");
  const std::vector<Equation> steps = equations_after_newton(written);
  ASSERT_EQ(steps.size(), 4U);
  EXPECT_EQ(steps[0].key(), steps[3].key());
}

}  // namespace
}  // namespace fp64sim
