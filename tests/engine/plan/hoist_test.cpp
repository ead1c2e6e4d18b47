#include <gmock/gmock.h>

#include <algorithm>
#include <string>

#include "engine/plan/hoist/hoisted.hpp"
#include "engine/plan/print_plan.hpp"
#include "io/config/config.hpp"

namespace fp64sim {
namespace {

using testing::HasSubstr;
using testing::Not;

struct HoistedPlan {
  explicit HoistedPlan(const std::string& rest, const std::string& shape = "{x: 64, y: 48}", int steps = 100,
                       const std::string& boundary = "nearest", bool saves_memory = false)
      : config(parse_config(
            {"test.yaml", "grid: {shape: " + shape + "}\ntime: {steps: " + std::to_string(steps) +
                              "}\nboundary: " + boundary +
                              "\nkernels: {lap: {type: laplacian}}\nfields: {u: 0, k: 1 + ix}\n" + rest})),
        plan(make_plan(config.problem, config.recording, {}, saves_memory)),
        text(to_text(plan)) {}

  std::size_t fields() const { return plan.hoisted ? plan.hoisted->fields.size() : 0; }
  std::size_t arrays() const { return plan.hoisted ? plan.hoisted->axis_arrays.size() : 0; }
  std::string step() const { return text.substr(text.find("\nstep\n")); }
  bool has_intermediates() const {
    return std::ranges::any_of(plan.slots, [](const Slot& slot) { return !slot.field && !slot.hoisted; });
  }

  Config config;
  Plan plan;
  std::string text;
};

TEST(Hoist, TakesAStaticFactorOutOfTheSteps) {
  const HoistedPlan made("step: {u: u + sin(t) * exp(-k * k)}");
  EXPECT_THAT(made.text, HasSubstr("{hoisted0} = exp(k * -k)\n"));
  EXPECT_THAT(made.step(), HasSubstr("%1 = sin(t)\n      u = fma(%1, {hoisted0}, u)\n"));
}

TEST(Hoist, LeavesAFusedProductUnrounded) {
  EXPECT_THAT(HoistedPlan("step: {u: u + exp(k) * tanh(k)}").step(),
              HasSubstr("u = fma({hoisted0}, {hoisted1}, u)"));
}

TEST(Hoist, PrefersAxisArraysToFields) {
  const HoistedPlan made("step: {u: u + sin(x) * cos(y)}");
  EXPECT_EQ(made.fields(), 0);
  EXPECT_THAT(made.text, HasSubstr("on the host, for each iy\n    {axis1} = cos("));
  EXPECT_THAT(made.step(), HasSubstr("u = fma({axis0}[ix], {axis1}[iy], u)"));
}

TEST(Hoist, GivesALineAFieldSinceItsAxisIsAsLong) {
  const HoistedPlan made("step: {u: u + sin(x)}", "{x: 1000}");
  EXPECT_EQ(made.arrays(), 0);
  EXPECT_EQ(made.fields(), 1);
}

TEST(Hoist, LetsAnAxisArrayFollowTheClockOnlyIfThatSavesAFunction) {
  const HoistedPlan wave("step: {u: u + sin(x - t)}", "{x: 64, y: 512}");
  ASSERT_EQ(wave.arrays(), 1);
  EXPECT_TRUE(wave.plan.hoisted->axis_arrays.front().changes);
  const HoistedPlan decay("step: {u: 'max(u, exp(-t) * sin(x))'}", "{x: 64, y: 512}");
  ASSERT_EQ(decay.arrays(), 1);
  EXPECT_FALSE(decay.plan.hoisted->axis_arrays.front().changes);
}

TEST(Hoist, SpendsNoMemoryOnASmallGain) {
  EXPECT_EQ(HoistedPlan("step: {u: u + (0.1 * k)^2 * lap(u)}").fields(), 0);
  EXPECT_EQ(HoistedPlan("step: {u: u + exp(k)}", "{x: 64, y: 48}", 1).fields(), 0);
  EXPECT_EQ(HoistedPlan("step: {u: u}\nmonitors: {every: 20, values: {e: max(u - exp(k))}}").fields(), 0);
  EXPECT_EQ(HoistedPlan("step: {u: u}\nmonitors: {every: 1, values: {e: max(u - exp(k))}}").fields(), 1);
  EXPECT_EQ(HoistedPlan("step: {u: u * (1 / (1 + k))}").fields(), 1);
}

TEST(Hoist, LeavesADivisionInAPassThatWaitsForMemory) {
  const Config config = parse_config({"test.yaml", R"(grid: {shape: 16}
time: {steps: 100}
fields: {e: {channels: 3}, h: {channels: 3}, eps: 2}
step: {e: e + 0.1 / eps * h})"});
  EXPECT_EQ(make_plan(config.problem, config.recording).hoisted, nullptr);
}

TEST(Hoist, StoresASharedPartOnceRatherThanEachOfItsUses) {
  const HoistedPlan made("define: {e: exp(k)}\nstep: {u: 'max(u, e + 1) + min(u, e + 2) + max(u, e + 3)'}");
  EXPECT_EQ(made.fields(), 1);
}

TEST(Hoist, KeepsOneFieldForBothFacesOfACell) {
  const HoistedPlan made("step: {u: u + 0.1 * div(k * grad(u))}", "16");
  EXPECT_EQ(made.fields(), 3);
  EXPECT_THAT(made.step(), Not(HasSubstr(" / ")));
  EXPECT_EQ(made.plan.reach, (Index3{1, 1, 1}));
  EXPECT_EQ(made.plan.fields[1].reach, (Index3{1, 1, 1}));  // k's ghosts are still needed
}

TEST(Hoist, DoesAwayWithAnIntermediateThatHasBecomeCheap) {
  const std::string step =
      "define: {flux: '(u[x+1] - u) * exp(x * y / 1000)'}\nstep: {u: 'u + flux - flux[x-1]'}";
  EXPECT_TRUE(HoistedPlan(step, "{x: 64, y: 48}", 1).has_intermediates());
  const HoistedPlan made(step);
  EXPECT_FALSE(made.has_intermediates());
  EXPECT_EQ(made.fields(), 1);
}

TEST(Hoist, TakesOutOfALoopWhatOnlyTheStepsChange) {
  const HoistedPlan made("step: [{k: k + 1}, {repeat: 20, do: {u: exp(u) + lap(u) * tanh(k + t)}}]");
  ASSERT_EQ(made.fields(), 1);
  EXPECT_THAT(made.step(), Not(HasSubstr("tanh")));
  EXPECT_THAT(made.step(), HasSubstr("exp(u)"));
}

TEST(Hoist, LetsASolversSetUpReadWhatItsIterationsHave) {
  const HoistedPlan made("step: {solve: u - div(k * grad(u)) == 1, for: u}", "{x: 64, y: 48}", 1);
  const std::string step = made.step();
  EXPECT_LT(step.find("{hoisted"), step.find("repeat at most"));
}

TEST(Hoist, LeavesATestOfThePositionInThePass) {
  const HoistedPlan made("step: {u: 'where(abs(x / 3 - 9) > 4, u * tanh(x), u)'}");
  EXPECT_EQ(made.arrays(), 1);
  EXPECT_THAT(made.step(), HasSubstr("abs("));
}

TEST(Hoist, KeepsTheAxisArraysWhenItSavesMemory) {
  const HoistedPlan made("step: {u: u + exp(k) * sin(x)}", "{x: 64, y: 48}", 100, "nearest", true);
  EXPECT_EQ(made.fields(), 0);
  EXPECT_EQ(made.arrays(), 1);
}

}  // namespace
}  // namespace fp64sim
