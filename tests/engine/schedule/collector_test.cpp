// Where a sweep ends, and how far into the halo its passes are computed.
#include "engine/schedule/collector.hpp"

#include <gmock/gmock.h>

#include <string>
#include <variant>
#include <vector>

#include "engine/schedule/dry_run.hpp"
#include "tests/engine/schedule/swept.hpp"

namespace fp64sim {
namespace {

using testing::Each;
using testing::ElementsAre;

// How many times the first of these actions goes into one sweep.
int room_for(Collector& collector, const Actions& actions) {
  const auto& stage = std::get<Compute>(actions.front().node);
  int stages = 0;
  for (; collector.has_room_for(stage); ++stages) collector.add(stage);
  collector.take();
  return stages;
}

int room_in(const Swept& swept) {
  Collector collector(swept.plan, swept.rules);
  return room_for(collector, swept.plan.step);
}

TEST(Collector, EndsASweepAfterItsDepthInSteps) {
  Swept swept("step: [{u: 2 * u}, {v: u}, {u: v}]");
  EXPECT_EQ(room_in(swept), 12);
  swept.rules.depth = 0;
  EXPECT_EQ(room_in(swept), 1);
}

TEST(Collector, EndsASweepThatHasUsedUpAnExchangedHalo) {
  Swept swept("step: {u: 'u[x+2, y+1]'}");
  swept.rules.halo = {0, 1, 7};
  EXPECT_EQ(room_in(swept), 4);
  swept.rules.exchanged[kX] = true;
  EXPECT_EQ(room_in(swept), 3);
  swept.rules.exchanged[kY] = true;
  EXPECT_EQ(room_in(swept), 1);
}

TEST(Collector, EndsASweepBeforeAnFft) { EXPECT_EQ(room_in(Swept("step: {u: fft(u)}")), 0); }

TEST(Collector, GivesALoopItsOwnDepthOnlyWhereSweepsAreFused) {
  Swept swept("step: [{v: u}, {repeat: 50, do: [{u: 2 * u}, {u: u + 1}]}]");
  const auto& loop = std::get<Repeat>(swept.plan.step.back().node);
  const auto inside_and_after = [&] {
    Collector collector(swept.plan, swept.rules);
    collector.enter(loop);
    const int inside = room_for(collector, loop.body);
    collector.leave_loop();
    return std::vector{inside, room_for(collector, swept.plan.step)};
  };
  EXPECT_THAT(inside_and_after(), ElementsAre(8, 4));
  swept.rules.fuses = false;
  EXPECT_THAT(inside_and_after(), ElementsAre(12, 12));
}

TEST(Collector, FollowsBuffersThroughSwaps) {
  const Swept heat(kHeat);
  EXPECT_THAT(heat.steps(1).buffers_at_end, ElementsAre(2, 1, 0));
  EXPECT_THAT(heat.steps(2).buffers_at_end, ElementsAre(0, 1, 2));
}

TEST(DryRun, EndsASweepAtEachReduction) {
  const Swept swept("step: [{v: 2 * u}, {u: u / sum(v)}]");
  const std::vector<ExpectedSweep> sweeps = dry_run(swept.plan, swept.rules);
  double reductions_per_step = 0;
  for (const ExpectedSweep& sweep : sweeps) {
    for (const Node& node : sweep.graph.nodes) {
      if (swept.plan.passes[node.call->pass].accumulations.empty()) continue;
      EXPECT_EQ(&node, &sweep.graph.nodes.back());
      reductions_per_step += sweep.per_step;
    }
  }
  EXPECT_DOUBLE_EQ(reductions_per_step, 1);
}

TEST(DryRun, EndsASweepWhereTheRunPauses) {
  const Swept swept(kHeat + "monitors: {every: 5, values: {top: max(u)}}");
  std::vector<std::size_t> lengths;
  for (const ExpectedSweep& sweep : dry_run(swept.plan, swept.rules)) {
    lengths.push_back(sweep.graph.nodes.size());
    EXPECT_DOUBLE_EQ(sweep.per_step, 0.2);
  }
  EXPECT_THAT(lengths, ElementsAre(4, 1));
}

Growths growths_along_x(Swept& swept, int steps) {
  swept.rules.exchanged[kX] = true;
  return {swept.plan, swept.rules, swept.steps(steps)};
}

TEST(Growths, ShrinkByOneReachInEachStepAlongExchangedAxes) {
  Swept heat(kHeat);
  const Growths growths = growths_along_x(heat, 3);
  EXPECT_THAT(growths.computed, ElementsAre(Index3{0, 0, 2}, Index3{0, 0, 1}, Index3{}));
  EXPECT_EQ(growths.read[0].width, (Index3{1, 1, 3}));
}

TEST(Growths, NeedTheOldHaloOfAFieldThatIsSetOnABox) {
  const std::string step = "step: [{u: 3}, {v: 'u[x+2]'}]";
  Swept whole(step);
  EXPECT_EQ(growths_along_x(whole, 1).read[0].width, Index3{});
  Swept boxed(step, box_on_stage(0));
  EXPECT_EQ(growths_along_x(boxed, 1).read[0].width, (Index3{0, 0, 2}));
}

TEST(Growths, NeedNoOldValuesOfASpareOrAnIntermediateOnABox) {
  Swept swept("step: [{u: blur(u) + lap(u)}, {v: 'u[x+2]'}]", box_on_stage(0));
  const Growths growths = growths_along_x(swept, 1);
  std::vector<Index3> widths;
  for (std::size_t slot = 2; slot < swept.plan.slots.size(); ++slot)
    widths.push_back(growths.read[slot].width);
  EXPECT_EQ(widths.size(), 3U);
  EXPECT_THAT(widths, Each(Index3{}));
}

}  // namespace
}  // namespace fp64sim
