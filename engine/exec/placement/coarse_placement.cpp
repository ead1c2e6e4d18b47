#include "engine/exec/placement/coarse_placement.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include "engine/exec/placement/step_estimate.hpp"
#include "engine/plan/cost.hpp"
#include "engine/plan/walk.hpp"

namespace fp64sim {
namespace {

// Below these, a grid's messages would take longer than its cells.
constexpr Index kShortestCoarseBlock = 8;
constexpr Index kFewestCellsToSplit = 4096, kFewestCellsToSplitOverDevices = Index{1} << 17;
// One multiprocessor takes a pass over so many in less time than a launch.
constexpr Index kMostCellsInSequence = 4096;
constexpr Index kLeastBlockOverHalo = 4;
constexpr int kCoarseDepth = 100;  // so only the halo ends a sweep

template <class Visit>
void for_each_call(const Actions& routine, const Visit& visit) {
  for_each_action(
      routine, [&](const Compute& stage) { std::ranges::for_each(stage.calls, visit); },
      Skip<Swap, Assign, Require, Repeat, CoarseVisit, Invert, Correlate, Push, Pop>());
}

// A fused kernel cannot write over a field whose neighbours it reads.
void add_spares_for_cycle(const Plan& plan, Placement& placement) {
  std::set<int> written, read_at_neighbours;
  for_each_call(cycle_of(plan), [&](const Call& call) {
    for (std::size_t i = 0; i < call.slots.size(); ++i) {
      const Footprint& use = plan.footprints[call.pass][i];
      if (use.written) written.insert(call.slots[i]);
      if (use.reach != Index3{}) read_at_neighbours.insert(call.slots[i]);
    }
  });
  for (const int slot : written) {
    if (read_at_neighbours.contains(slot))
      placement.slots.push_back({plan.slots[slot].channels, plan.slots[slot].field, true});
  }
}

void prepare_for_fusion(const Plan& plan, Placement& placement) {
  placement.fuses = true;
  add_spares_for_cycle(plan, placement);
  const Index3 smoothing = step_cost(plan).reach;
  const Index3 block = placement.decomposition.block(0).extent();
  for (int axis = 0; axis < 3; ++axis) {
    const bool is_split = placement.decomposition.split()[axis] > 1;
    placement.wrapped[axis] = plan.periodic[axis] && !is_split;
    placement.exchanged[axis] = is_split;
    if (is_split && !plan.positions_pass_periodic_faces)
      placement.halo[axis] =
          std::max(plan.reach[axis], std::min(smoothing[axis], block[axis] / kLeastBlockOverHalo));
  }
}

// Whether each rank has all the fine cells of its coarse ones.
bool blocks_match(const Decomposition& coarse, const Decomposition& fine, const Index3& coarsening) {
  if (coarse.split() != fine.split()) return false;
  for (int axis = 0; axis < 3; ++axis) {
    for (Index place = 1; place < fine.split()[axis]; ++place) {
      if (coarse.first_cell(axis, place) * coarsening[axis] != fine.first_cell(axis, place)) return false;
    }
  }
  return true;
}

void find_passes(const Plan& coarse, std::set<int>& numbers) {
  for (const Actions& routine : coarse.routines)
    for_each_call(routine, [&](const Call& call) { numbers.insert(call.pass); });
  for (const Plan& below : coarse.coarse) find_passes(below, numbers);
}

void add_needs(const Plan& plan, const Placement& placement, Accelerator& costs, KernelNeeds& needs) {
  for (const auto& [fusion, share] : estimate_step(plan, placement, costs).fusions)
    needs.fusions.push_back({fusion, placement.layout(0), share});
  for (const Plan& coarse : plan.coarse) {
    const Placement own = place_coarse(coarse, placement);
    starts_sequence(own, placement) ? needs.sequences.push_back(passes_in_sequence(coarse))
                                    : add_needs(coarse, own, costs, needs);
  }
}

}  // namespace

Placement place_coarse(const Plan& plan, const Placement& finer) {
  const Index3& shape = plan.problem.grid.shape;
  const Index cells = product(shape);
  const bool is_large = cells >= (finer.fuses ? kFewestCellsToSplitOverDevices : kFewestCellsToSplit);
  Index3 split{1, 1, 1};
  for (int axis = 0; axis < 3 && is_large; ++axis)
    split[axis] = std::clamp<Index>(shape[axis] / kShortestCoarseBlock, 1, finer.decomposition.split()[axis]);
  Placement placement(Decomposition(shape, split, static_cast<int>(product(split))));
  placement.order = finer.order;
  placement.slots = plan.slots;
  placement.halo = plan.reach;
  placement.depth = kCoarseDepth;
  for (int axis = 0; axis < 3; ++axis) placement.exchanged[axis] = split[axis] > 1 || plan.periodic[axis];
  if (finer.fuses && cells > kMostCellsInSequence) prepare_for_fusion(plan, placement);
  placement.takes_transfers = finer.takes_transfers && !starts_sequence(placement, finer);
  placement.gets_sums = placement.takes_transfers &&
                        blocks_match(placement.decomposition, finer.decomposition, plan.problem.coarsening);
  if (placement.gets_sums) placement.slots[plan.fields[kArrived].levels.front()].channels = 0;
  return placement;
}

std::vector<Pass> passes_in_sequence(const Plan& coarse) {
  std::set<int> numbers;
  find_passes(coarse, numbers);
  std::vector<Pass> passes;
  std::ranges::transform(numbers, std::back_inserter(passes),
                         [&](int number) { return coarse.passes[number]; });
  return passes;
}

KernelNeeds kernel_needs(const Plan& plan, const Placement& placement, Accelerator& costs) {
  KernelNeeds needs;
  add_needs(plan, placement, costs, needs);
  return needs;
}

}  // namespace fp64sim
