#include "engine/plan/plan.hpp"

#include <gmock/gmock.h>

#include "engine/plan/cost.hpp"
#include "engine/plan/layout.hpp"
#include "io/config/config.hpp"

namespace fp64sim {
namespace {

class Planned {
 public:
  explicit Planned(const std::string& rest)
      : config(parse_config({"test.yaml", "grid: {shape: 16}\ntime: {steps: 1}\nboundary: zero\n" + rest})),
        plan(make_plan(config.problem, config.recording)) {}

  const Compute& first_stage() const { return std::get<Compute>(plan.step.front().node); }
  const Pass& first_pass() const { return plan.passes[first_stage().calls.back().pass]; }

  long count(Op op) const {
    return std::count_if(first_pass().code.begin(), first_pass().code.end(), [&](const Instruction& each) {
      return each.kind == Instruction::Kind::apply && each.op == op;
    });
  }

  Config config;
  Plan plan;
};

const std::string kLaplacian = "fields: {u: x}\nkernels: {lap: {type: laplacian}}\n";

TEST(Plan, AddsEqualWeightsBeforeMultiplying) {
  const Planned heat(kLaplacian + "step: {u: u + 0.1 * lap(u)}");
  EXPECT_EQ(heat.count(Op::add), 5);
  EXPECT_EQ(heat.count(Op::fma), 2);
  EXPECT_EQ(heat.count(Op::multiply), 0);
  EXPECT_EQ(step_cost(heat.plan).bytes, 16);
}

TEST(Plan, DoesNotFuseADifferenceOfProducts) {
  const Planned flux("fields: {u: x, v: y}\nstep: {u: u * u - v * v}");
  EXPECT_EQ(flux.count(Op::fma), 0);
  EXPECT_EQ(flux.count(Op::multiply), 2);
}

TEST(Plan, LeavesWhatIsTheSameInEveryCellToTheHost) {
  const Planned driven("fields: {u: x}\nstep: {u: u * exp(sin(t))}");
  EXPECT_EQ(driven.count(Op::sin) + driven.count(Op::exp), 0);
  EXPECT_EQ(driven.first_pass().uniforms, 1);
}

TEST(Plan, IsTheSameWhereNumbersHappenToBeEqual) {
  const auto pass_for = [](const std::string& k, const std::string& step) {
    return Planned("params: {k: " + k + "}\n" + kLaplacian + "step: {u: '" + step + "'}").first_pass();
  };
  for (const char* step :
       {"k * u + 0.5 * u[x-1]", "k * lap(u) + 2 * u[x-1] + max(u, 0.5) * (u - 3) / (u + 7) - 9"}) {
    for (const char* k : {"0.5", "2", "-6"})
      EXPECT_TRUE(pass_for(k, step) == pass_for("0.37", step)) << k << step;
  }
}

TEST(Plan, GivesLikeWeightsOneUniform) {
  const Planned many(
      "fields: {u: {channels: 9}}\nkernels: {lap: {type: laplacian}}\nstep: {u: u + 0.1 * lap(u)}");
  EXPECT_EQ(many.first_pass().uniforms, 2);
}

TEST(Plan, UsesAsFewBuffersAsTheReadsAllow) {
  const auto buffers = [](const std::string& step) {
    return Planned(kLaplacian + "step: " + step).plan.slots.size();
  };
  EXPECT_EQ(buffers("{u: 2 * u}"), 1U);
  EXPECT_EQ(buffers("{u: lap(u)}"), 2U);
  EXPECT_EQ(buffers("{u: 'lap(u) - u[t-1]'}"), 2U);
  EXPECT_EQ(buffers("{u: 'lap(u[t-1])'}"), 3U);
  EXPECT_EQ(buffers("[{u: lap(u)}, {u: 'u - u[t-1]'}]"), 3U);
}

TEST(Plan, RunsAWideSeparableKernelAsThreePasses) {
  const Planned blur("fields: {u: x}\nkernels: {K: {type: box, radius: [2, 3, 4]}}\nstep: {u: K(u)}");
  EXPECT_EQ(blur.first_stage().calls.size(), 3U);
  EXPECT_EQ(blur.plan.reach, (Index3{2, 3, 4}));
}

TEST(Plan, KeepsALargeKernelAsATable) {
  const Planned dense("fields: {u: x}\nkernels: {K: {radius: 2, profile: 1 + r}}\nstep: {u: K(u)}");
  EXPECT_EQ(dense.first_pass().convolutions.size(), 1U);
  EXPECT_EQ(step_cost(dense.plan).flops, 2 * 125);
}

TEST(Wall, RepeatsAsNumPyPads) {
  const auto sources = [](Wall::Fold fold) {
    std::vector<Index> cells;
    for (Index i = -5; i < 8; ++i) cells.push_back(Wall{kX, fold}.source_index(i, 3));
    return cells;
  };
  EXPECT_THAT(sources(Wall::Fold::reflect), testing::ElementsAre(1, 2, 2, 1, 0, 0, 1, 2, 2, 1, 0, 0, 1));
  EXPECT_THAT(sources(Wall::Fold::mirror), testing::ElementsAre(1, 0, 1, 2, 1, 0, 1, 2, 1, 0, 1, 2, 1));
  EXPECT_THAT(sources(Wall::Fold::nearest), testing::ElementsAre(0, 0, 0, 0, 0, 0, 1, 2, 2, 2, 2, 2, 2));
}

TEST(Layout, AlignsRowsAndLeavesRoomForVectors) {
  const Layout layout({9, 9, 99}, {{2, 3, 40}, {5, 9, 61}}, {1, 2, 3});
  const Box padded = layout.block.grown(layout.halo);
  EXPECT_EQ((layout.origin + layout.offset({4, 7, 40})) % Layout::kAlignment, 0);
  EXPECT_GE(layout.origin + layout.offset(padded.lo), Layout::kSlack);
  EXPECT_LT(layout.origin + layout.channel + layout.offset(padded.hi - Index3{1, 1, 1}) + Layout::kSlack,
            layout.doubles(2));
}

}  // namespace
}  // namespace fp64sim
