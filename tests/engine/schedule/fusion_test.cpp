#include "engine/schedule/fusion.hpp"

#include <gmock/gmock.h>

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tests/engine/schedule/swept.hpp"

namespace fp64sim {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

FusedNodes fused(const Swept& swept, const SweepGraph& graph, int begin, int end, bool fills_ghosts = true) {
  return std::get<FusedNodes>(fuse(swept.plan, swept.rules, graph, begin, end, fills_ghosts));
}

std::string obstacle(const Swept& swept, int steps, int begin, int end, bool fills_ghosts = true) {
  const auto result = fuse(swept.plan, swept.rules, swept.steps(steps), begin, end, fills_ghosts);
  return std::holds_alternative<Obstacle>(result) ? std::string(std::get<Obstacle>(result)) : "none";
}

std::vector<std::string> roles(const Fusion& fusion) {
  std::vector<std::string> all;
  for (const Fusion::Array& array : fusion.arrays)
    all.emplace_back(array.is_input ? "input" : (array.is_output ? "output" : "on chip"));
  return all;
}

TEST(Fusion, KeepsWhatLiesBetweenStepsOnTheChip) {
  const Swept heat(kHeat);
  const Fusion fusion = fused(heat, heat.steps(3), 0, 3).fusion;
  EXPECT_THAT(roles(fusion), ElementsAre("input", "on chip", "on chip", "output"));
  EXPECT_EQ(fusion.steps(), 3);
  EXPECT_EQ(fusion.bytes_per_cell(), 16);
  EXPECT_EQ(fusion.reach(), (Index3{1, 1, 1}));
}

TEST(Fusion, WritesAScratchFieldOnlyIfALaterNodeReadsIt) {
  const Swept swept("fields: {u: x, s: {scratch: true}}\nstep: [{s: 2 * u}, {u: s + 1}]");
  const SweepGraph graph = swept.steps(1);
  EXPECT_THAT(roles(fused(swept, graph, 0, 2).fusion), ElementsAre("input", "on chip", "output"));
  EXPECT_THAT(roles(fused(swept, graph, 0, 1).fusion), ElementsAre("input", "output"));
}

TEST(Fusion, IsTheSameForLaterStepsOnOtherBuffers) {
  const Swept heat(kHeat);
  const SweepGraph graph = heat.steps(3);
  EXPECT_TRUE(fused(heat, graph, 0, 2).fusion == fused(heat, graph, 1, 3).fusion);
  EXPECT_NE(fused(heat, graph, 0, 2).buffers, fused(heat, graph, 1, 3).buffers);
}

TEST(Fusion, WritesOverAnInputOnlyIfNoOtherTileNeedsIt) {
  const Swept pointwise("step: {u: 2 * u}");
  EXPECT_THAT(fused(pointwise, pointwise.steps(2), 0, 2).buffers, ElementsAre(0, 0, 0));

  // Unfused, the second step would write to slot 0 again. Slot 2 is u's spare.
  const Swept heat(kHeat);
  EXPECT_THAT(fused(heat, heat.steps(2), 0, 2).buffers, ElementsAre(0, 2, 2));
}

TEST(Fusion, NeedsAFreeBufferOfTheSameField) {
  // The first node reads u at the cell alone, but a tile computes it on a rim too, for the second.
  Swept swept("step: [{u: 2 * u}, {v: lap(u)}]");
  EXPECT_THAT(obstacle(swept, 1, 0, 2), HasSubstr("no memory for the spare"));
  swept.rules.slots.push_back({1, 1, true});
  EXPECT_THAT(obstacle(swept, 1, 0, 2), HasSubstr("no memory for the spare"));
  swept.rules.slots.push_back({1, 0, true});
  EXPECT_THAT(fused(swept, swept.steps(1), 0, 2).buffers, ElementsAre(0, 3, 1));
}

TEST(Fusion, TakesSourcesInButDoesNotBeginWithThem) {
  const Swept driven(kHeat + "sources: [{field: u, at: {z: 4, y: 4, x: 4}, add: 1}]");
  EXPECT_EQ(obstacle(driven, 2, 0, 4), "none");
  EXPECT_THAT(obstacle(driven, 2, 1, 4), HasSubstr("begins with sources"));
}

TEST(Fusion, FindsGhostsInMemoryForOnePassOnly) {
  Swept heat(kHeat);
  EXPECT_THAT(obstacle(heat, 2, 0, 2, false), HasSubstr("one pass"));
  heat.rules.wrapped = {false, false, true};
  EXPECT_THAT(fused(heat, heat.steps(1), 0, 1, true).fusion.wrapped, ElementsAre(false, false, true));
  EXPECT_THAT(fused(heat, heat.steps(1), 0, 1, false).fusion.wrapped, ElementsAre(false, false, false));
}

// Each of these keeps a kernel from making its own ghosts, and none from finding them in memory.
void expect_ghosts_in_memory(const Swept& swept, const std::string& reason) {
  EXPECT_THAT(obstacle(swept, 1, 0, 1, true), HasSubstr(reason));
  EXPECT_EQ(obstacle(swept, 1, 0, 1, false), "none");
}

TEST(Fusion, MakesNoGhostsWhereFieldsDisagreeOnAPeriodicAxis) {
  expect_ghosts_in_memory(Swept("fields: {u: x, v: {boundary: periodic}}\nstep: {u: lap(u) + lap(v)}"),
                          "some fields are periodic");
}

TEST(Fusion, MakesNoGhostsForATable) {
  expect_ghosts_in_memory(Swept("step: {u: table(u)}"), "over 64 taps");
}

TEST(Fusion, TakesAllOfAStageWithIntermediatesOrOnePass) {
  Swept swept("step: {u: blur(u)}");  // a pass for each axis
  add_spares(swept.plan, swept.rules);
  EXPECT_THAT(roles(fused(swept, swept.steps(1), 0, 3).fusion),
              ElementsAre("input", "on chip", "on chip", "output"));
  expect_ghosts_in_memory(swept, "intermediate");
  EXPECT_THAT(obstacle(swept, 1, 0, 2), HasSubstr("intermediate"));
  EXPECT_THAT(obstacle(swept, 1, 1, 3), HasSubstr("intermediate"));
  expect_ghosts_in_memory(Swept("step: {u: fft(u)}"), "an FFT");
}

TEST(Fusion, ComputesAnIntermediateAsFarBeyondTheWallsAsItIsRead) {
  Swept swept("define: {f: exp(u), g: 'exp(f[x-1] + f[y+1])'}\nstep: {u: 'g[x-2] + g[z+1]'}");
  add_spares(swept.plan, swept.rules);
  const std::vector<Fusion::Overhang> overhangs = fused(swept, swept.steps(1), 0, 3).fusion.overhangs();
  EXPECT_THAT(overhangs,
              ElementsAre(FieldsAre(Index3{0, 0, 3}, Index3{1, 1, 0}),
                          FieldsAre(Index3{0, 0, 2}, Index3{1, 0, 0}), FieldsAre(Index3{}, Index3{})));
}

TEST(Fusion, MakesNoGhostsThatAreGiven) {
  expect_ghosts_in_memory(Swept(kHeat, [](Problem& problem) { problem.fields[0].has_given_ghosts = true; }),
                          "ghosts are given");
}

TEST(Fusion, MakesNoGhostsFromOtherGhosts) {
  EXPECT_EQ(obstacle(Swept("step: {u: 'u[x+7]'}"), 1, 0, 1), "none");
  expect_ghosts_in_memory(Swept("step: {u: 'u[x+8]'}"), "from one wall to the other");
  const Swept in_two_hops("define: {f: 'exp(u[x+4])'}\nstep: {u: 'f + f[x+4]'}");
  EXPECT_THAT(obstacle(in_two_hops, 1, 0, 2), HasSubstr("from one wall to the other"));
}

TEST(Fusion, LeavesOutAPassOnABox) {
  const Swept swept("step: [{u: 2 * u}, {u: u + 1}, {u: 3}, {u: 2 * u}, {u: u + 1}]", box_on_stage(2));
  for (const auto& [begin, end] : {std::pair{0, 3}, {2, 3}, {2, 5}})
    EXPECT_THAT(obstacle(swept, 1, begin, end), HasSubstr("a box"));
  EXPECT_THAT(obstacle(swept, 1, 2, 3, false), HasSubstr("a box"));
  EXPECT_EQ(obstacle(swept, 1, 3, 5), "none");
  EXPECT_THAT(roles(fused(swept, swept.steps(1), 0, 2).fusion), ElementsAre("input", "on chip", "output"));
}

TEST(Fusion, MayWriteToASpareOnceABoxIsCopiedOutOfIt) {
  const Swept swept("step: [{u: lap(u)}, {u: 2 * u}, {v: lap(u)}]", box_on_stage(0));
  EXPECT_THAT(fused(swept, swept.steps(1), 2, 4).buffers, ElementsAre(0, 2, 1));
}

TEST(UniformList, HasFixedNumbersOnceAndChangingOnesForEachStep) {
  const Swept swept("step: {u: 3 * u + sin(t)}");
  const Call& call = std::get<Compute>(swept.plan.step.front().node).calls.front();
  const UniformList uniforms(fused(swept, swept.steps(2), 0, 2).fusion);
  EXPECT_EQ(uniforms.size(), 3);
  EXPECT_NE(uniforms.place_of(call, 0, 0), uniforms.place_of(call, 1, 0));
  EXPECT_EQ(uniforms.place_of(call, 0, 1), uniforms.place_of(call, 1, 1));
}

TEST(UniformList, HasTheValuesOfWallsOnlyIfTheKernelMakesTheGhosts) {
  const Swept swept("fields: {u: {boundary: {x_low: {constant: 7}}}}\nstep: {u: 'u[x-1]'}");
  EXPECT_EQ(UniformList(fused(swept, swept.steps(1), 0, 1, true).fusion).size(), 1);
  EXPECT_EQ(UniformList(fused(swept, swept.steps(1), 0, 1, false).fusion).size(), 0);
}

}  // namespace
}  // namespace fp64sim
