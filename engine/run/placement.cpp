#include "engine/run/placement.hpp"

#include <algorithm>

#include "engine/core/environment.hpp"
#include "engine/plan/cost.hpp"

namespace fp64sim {
namespace {

// A sweep computes half of its halo again, on average. This bounds that work, as a share of the block's.
constexpr double kMostRepeatedWork = 0.12;
constexpr Index kMostDepth = 100;

double cells(const Index3& extent) {
  return static_cast<double>(extent[kZ]) * static_cast<double>(extent[kY]) * static_cast<double>(extent[kX]);
}

void find_only_pass(const Plan& plan, const StepCost& cost, StepProfile& profile) {
  const auto* stage = plan.step.empty() ? nullptr : std::get_if<Compute>(&plan.step.front().node);
  const auto is_plain = [](const FieldPlan& field) {
    return field.levels.size() == 1 &&
           std::ranges::none_of(field.walls, [](const auto& sides) { return sides[0] || sides[1]; });
  };
  if (stage == nullptr || cost.stages != 1 || stage->calls.size() != 1 || !plan.problem.sources.empty() ||
      std::ranges::any_of(plan.recording.probes, [](const auto& probe) { return probe.every == 1; }) ||
      !std::ranges::all_of(plan.fields, is_plain)) {
    return;
  }
  const Call& call = stage->calls.front();
  const auto buffer_in = [&](int slot) {
    return static_cast<int>(std::ranges::find(call.slots, slot) - call.slots.begin());
  };
  profile.only_pass = &plan.passes[call.pass];
  for (const Action& action : plan.step) {
    if (const auto* swap = std::get_if<Swap>(&action.node))
      profile.feeds[buffer_in(swap->first)] = buffer_in(swap->second);
  }
}

void choose_depth(const Plan& plan, const Backend& backend, const StepCost& cost, Placement& placement) {
  const Index3 block = placement.decomposition.block(0).extent();
  StepProfile profile{block, cost.reach, cost.channels, cost.flops};
  find_only_pass(plan, cost, profile);
  const auto forced = numbers_from_environment("FP64SIM_DEPTH", 1, 0);
  placement.depth =
      forced ? static_cast<int>(std::min<Index>(forced->front(), kMostDepth)) : backend.sweep_depth(profile);
  const auto hold_to = [&](int depth, const char* reason) {
    if (placement.depth <= depth) return;
    placement.depth = depth;
    placement.depth_reason = reason;
  };
  if (!plan.fields_agree_on_periodic) hold_to(0, "some fields are periodic where others have walls");
  if (forced) return;
  if (cost.has_reductions && !cost.has_fixed_loops) hold_to(1, "the step has a reduction");

  double repeated_per_step = 0;
  for (int axis = 0; axis < 3; ++axis) {
    if (!is_exchanged(plan, placement.decomposition, axis)) continue;
    repeated_per_step += static_cast<double>(cost.reach[axis]) / static_cast<double>(block[axis]);
  }
  if (placement.depth * repeated_per_step > kMostRepeatedWork) {
    hold_to(static_cast<int>(kMostRepeatedWork / repeated_per_step),
            "a deeper halo would outweigh the block");
  }
}

double bytes_needed(const Plan& plan, const Placement& placement) {
  const Box block = placement.decomposition.block(0);
  double messages = 0;  // each cell of a halo that comes from another rank is packed once and received once
  for (int axis = 0; axis < 3; ++axis) {
    if (placement.decomposition.split()[axis] == 1) continue;
    messages += 4 * cells(block.with_range(axis, 0, placement.halo[axis]).extent());
  }
  const double padded = cells(block.grown(placement.halo).extent());
  const bool fits_an_index = padded < 0x1p56;
  const double per_channel = fits_an_index ? static_cast<double>(placement.layout(0).channel) : padded;
  double doubles = 0;
  for (const Slot& slot : plan.slots) doubles += slot.channels * per_channel;
  for (const Field& field : plan.problem.fields) doubles += field.channels * messages;
  return doubles * sizeof(double);
}

}  // namespace

Placement place(const Plan& plan, const Backend& backend, int ranks, const std::optional<Index3>& split,
                std::optional<int> max_depth) {
  const Index3& shape = plan.problem.grid.shape;
  const StepCost cost = step_cost(plan);
  Placement placement{
      split ? Decomposition(shape, *split, ranks) : Decomposition::least_halo(shape, cost.reach, ranks), 0,
      "", plan.reach, 0};
  choose_depth(plan, backend, cost, placement);
  placement.depth = std::min(placement.depth, max_depth.value_or(placement.depth));
  for (int axis = 0; axis < 3; ++axis) {
    if (!is_exchanged(plan, placement.decomposition, axis)) continue;
    placement.halo[axis] = std::max(plan.reach[axis], placement.depth * cost.reach[axis]);
  }
  placement.bytes = bytes_needed(plan, placement);
  return placement;
}

}  // namespace fp64sim
