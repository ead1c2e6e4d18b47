#include <gmock/gmock.h>

#include "tests/engine/transform/written.hpp"

namespace fp64sim {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string step_back(Written& written) {
  const Problem& problem = written.after("calculus").after("gradient").problem();
  return to_text(problem, problem.routines.at(Gradient::step_back).stages);
}

TEST(GradientPass, SavesNothingOfALinearStep) {
  Written written("fields: {u: x}\nstep: {u: u + lap(u) / 4}\ngradient: {of: sum(u^2), for: [u]}");
  EXPECT_THAT(step_back(written), HasSubstr("{lap's transpose 1}({u's cotangent})"));
  EXPECT_THAT(written.step(), Not(HasSubstr("saved")));
}

TEST(GradientPass, SavesOneLevelOfAWaveAndLeavesOutWhatTheObjectiveDoesNotRead) {
  Written written(
      "fields: {c: x, u: x, e: 0}\n"
      "step: [{u: '2*u - u[t-1] + c * lap(u)'}, {e: e + u^2}]\n"
      "gradient: {of: sum(u^2), for: [c]}");
  const std::string back = step_back(written);
  EXPECT_THAT(back, HasSubstr("lap({saved u})"));
  EXPECT_THAT(back, Not(HasSubstr("saved u at t-1")));
  EXPECT_THAT(back, Not(HasSubstr("e's cotangent")));
}

TEST(GradientPass, TakesNoSumInAStepForAParam) {
  Written written(
      "params: {a: 0.1}\nfields: {u: x}\nstep: {u: u + a * lap(u)}\ngradient: {of: sum(u), for: [a]}");
  EXPECT_THAT(step_back(written), Not(HasSubstr("sum(")));
}

TEST(GradientPass, KeepsASymmetricSolveAsItIs) {
  for (const auto& [equation, method] :
       {std::pair("lap(u) == k", "transforms"), std::pair("div(k * grad(u)) == 1", "conjugate gradients")}) {
    Written written(std::string("fields: {k: 1 + x, u: 0}\nstep: {solve: ") + equation +
                    ", for: u}\ngradient: {of: sum(u^2), for: [k]}");
    step_back(written);
    const std::vector<Solver>& solvers = written.after("solves").problem().solvers;
    ASSERT_EQ(solvers.size(), 2U);
    EXPECT_THAT(solvers[1].method, HasSubstr(method));
  }
}

TEST(GradientPass, TakesBackATermThatIsShared2To40Times) {
  Written written(doubling_defines() +
                  "fields: {c: x, u: x}\nstep: {u: d40}\ngradient: {of: sum(u), for: [c, u]}");
  EXPECT_LT(step_back(written).size(), 2000U);
}

}  // namespace
}  // namespace fp64sim
