#include "engine/exec/placement/placement.hpp"

#include <algorithm>
#include <utility>

#include "engine/core/environment.hpp"
#include "engine/exec/backup.hpp"
#include "engine/exec/correlation/correlator.hpp"
#include "engine/exec/fft/fourier_pencils.hpp"
#include "engine/exec/frames/frame_reader.hpp"
#include "engine/exec/hoist/axis_arrays.hpp"
#include "engine/exec/placement/coarse_placement.hpp"
#include "engine/exec/placement/step_estimate.hpp"
#include "engine/expr/lookup_table.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/cost.hpp"
#include "engine/plan/layer.hpp"

namespace fp64sim {
namespace {

// A sweep computes half of its halo again, on average. This bounds that work, as a share of the block's.
constexpr double kMostRepeatedWork = 0.12;
constexpr Index kRowThatSuitsALayer = 7;
constexpr int kMostDepth = 100;
constexpr int kMostFusedDepth = 16;
constexpr double kLeastGain = 1.03;       // for which a sweep is made deeper
constexpr double kMostFusedCells = 1e12;  // in a block; only `check` meets larger ones
// Of the free memory, the most that a run may take with what it could do without.
constexpr double kShareWithSpares = 0.95;
constexpr double kShareWithBackup = 0.8;

double cells(const Index3& extent) {
  return static_cast<double>(extent[kZ]) * static_cast<double>(extent[kY]) * static_cast<double>(extent[kX]);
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
  for (const Slot& slot : placement.slots) doubles += slot.channels * per_channel;
  for (const Field& field : plan.problem.fields) doubles += field.channels * messages;
  double bytes = doubles * sizeof(double) + fft_bytes(plan, placement.decomposition.ranks()) +
                 transform_solve_bytes(plan, placement.decomposition) +
                 correlation_bytes(plan, placement.decomposition);
  bytes += 3.0 * sizeof(Total) * static_cast<double>(plan.profile_totals);  // filled, downloaded and merged
  for (const LookupTablePtr& table : plan.tables) bytes += static_cast<double>(table->array().size_bytes());
  bytes += AxisArrays::bytes(plan, placement.halo);
  for (const Plan& coarse : plan.coarse) bytes += bytes_needed(coarse, place_coarse(coarse, placement));
  return bytes;
}

class Placer {
 public:
  Placer(const Plan& plan, Backend& backend, int ranks, const std::optional<Index3>& split)
      : plan_(plan),
        backend_(backend),
        cost_(step_cost(plan)),
        base_(split ? Decomposition(plan.problem.grid.shape, *split, ranks)
                    : Decomposition::least_halo(plan.problem.grid.shape, cost_.reach, ranks)),
        block_(base_.decomposition.block(0).extent()) {
    base_.slots = plan.slots;
    base_.takes_transfers = backend.takes_transfers();
    base_.fuses = backend.accelerator() != nullptr && cells(block_) < kMostFusedCells;
    // A layer takes its vectors from any rows, so short ones need not be turned.
    const bool keeps_order = plan.problem.grid.shape[kX] >= kRowThatSuitsALayer &&
                             plan.correlations.empty() && !plan.passes.empty() &&
                             std::ranges::all_of(plan.passes, is_layer);
    base_.order = keeps_order ? kArrayOrder : backend.storage_order(plan.problem.grid.shape);
    // An intermediate is computed beyond the ends of a row, from ghosts.
    const bool wraps_rows =
        std::ranges::all_of(plan.slots, [](const Slot& slot) { return slot.field || slot.hoisted; }) &&
        backend.can_wrap_rows(plan.passes, profile());
    for (int axis = 0; axis < 3; ++axis) {
      const bool passes_faces = plan.hoisted && plan.hoisted->passes_faces[axis];
      const bool can_wrap = !passes_faces && (base_.fuses || (wraps_rows && axis == base_.order.back()));
      const bool is_split = base_.decomposition.split()[axis] > 1;
      base_.wrapped[axis] = can_wrap && plan.fields_agree_on_periodic && plan.periodic[axis] && !is_split;
      base_.exchanged[axis] = is_split || (plan.periodic[axis] && !base_.wrapped[axis]);
    }
  }

  Placement place(std::optional<int> depth) {
    if (const auto forced = numbers_from_environment("FP64SIM_DEPTH", 1, 0); forced && !depth)
      depth = static_cast<int>(std::min<Index>(forced->front(), kMostDepth));
    deepest_ = depth.value_or(base_.fuses ? kMostFusedDepth : backend_.sweep_depth(profile()));
    if (!plan_.fields_agree_on_periodic) hold_to(0, "some fields are periodic where others have walls");
    if (!plan_.ffts.empty()) hold_to(0, "an FFT needs the whole of its input");
    if (plan_.positions_pass_periodic_faces)
      hold_to(0, "a shifted expression reads positions past a periodic face");
    if (!depth) hold_to_what_pays();
    if (!base_.fuses) return at_depth(deepest_);

    const int shallowest = depth ? deepest_ : 0;
    const Placement roomy = quickest(shallowest, true);
    const bool fits = roomy.bytes <= kShareWithSpares * static_cast<double>(backend_.free_bytes());
    return fits ? roomy : quickest(shallowest, false);
  }

 private:
  StepProfile profile() const {
    return {permuted(block_, base_.order), permuted(cost_.bulk_reach, base_.order), cost_.channels,
            cost_.sweep_flops, cost_.only_pass};
  }

  void hold_to(int depth, const char* reason) {
    if (deepest_ <= depth) return;
    deepest_ = depth;
    reason_ = reason;
  }

  void hold_to_what_pays() {
    if (cost_.has_reductions && !cost_.has_fixed_loops) hold_to(1, "the step has a reduction");
    for (const Field& field : plan_.problem.fields) {
      if (!field.feed || (field.feed->is_interpolated() && plan_.problem.time.varies)) continue;
      const Index steps = std::min<Index>(field.feed->steps_per_frame(plan_.problem.time), kMostDepth);
      hold_to(static_cast<int>(steps), "a new frame ends a sweep");
    }
    double repeated_per_step = 0;
    for (int axis = 0; axis < 3; ++axis) {
      if (base_.exchanged[axis])
        repeated_per_step += static_cast<double>(cost_.reach[axis]) / static_cast<double>(block_[axis]);
    }
    if (deepest_ * repeated_per_step > kMostRepeatedWork)
      hold_to(static_cast<int>(kMostRepeatedWork / repeated_per_step),
              "a deeper halo would outweigh the block");
  }

  Placement at_depth(int depth) const {
    Placement placement = base_;
    placement.depth = depth;
    if (depth == deepest_) placement.depth_reason = reason_;
    placement.halo = plan_.reach;
    for (int axis = 0; axis < 3; ++axis) {
      if (base_.exchanged[axis])
        placement.halo[axis] = std::max(plan_.reach[axis], depth * cost_.reach[axis]);
    }
    placement.bytes = bytes_needed(plan_, placement);
    return placement;
  }

  // Offers a spare for every level of every field, and keeps those that the fused kernels would write to.
  StepEstimate estimate_with_spares(Placement& placement) const {
    add_spares(plan_, placement);
    StepEstimate found = estimate_step(plan_, placement, *backend_.accelerator());
    const std::vector<Slot> offered = std::exchange(placement.slots, plan_.slots);
    for (const int slot : found.slots_written) {
      if (slot >= std::ssize(plan_.slots)) placement.slots.push_back(offered[slot]);
    }
    placement.bytes = bytes_needed(plan_, placement);
    return found;
  }

  // Goes deeper for as long as one kernel takes a whole sweep, or nearly.
  Placement quickest(int shallowest, bool with_spares) const {
    std::optional<Placement> best;
    double least_clocks = 0;
    Obstacle to_deeper;
    for (int depth = shallowest; depth <= deepest_; ++depth) {
      Placement placement = at_depth(depth);
      const StepEstimate found = with_spares ? estimate_with_spares(placement)
                                             : estimate_step(plan_, placement, *backend_.accelerator());
      if (!best || found.clocks * kLeastGain < least_clocks) {
        best = std::move(placement);
        least_clocks = found.clocks;
        to_deeper = {};
      } else if (to_deeper.empty()) {
        to_deeper = found.obstacle;
      }
      if (depth > found.most_steps_fused + 1) break;
    }
    if (best.value().depth < deepest_) {
      best->depth_reason = to_deeper.empty() ? reason_ : "for more, " + std::string(to_deeper);
      if (to_deeper.empty() && deepest_ > 1) best->depth_reason = "more are estimated to be no faster";
    }
    return best.value();
  }

  const Plan& plan_;
  Backend& backend_;
  StepCost cost_;
  Placement base_;
  Index3 block_;
  int deepest_ = 0;
  std::string reason_;
};

}  // namespace

Placement place(const Plan& plan, Backend& backend, int ranks, const std::optional<Index3>& split,
                std::optional<int> depth) {
  Placement placement = Placer(plan, backend, ranks, split).place(depth);
  if (backend.on_host()) placement.bytes += bytes_to_read_frames(plan.problem, placement);
  double backup_bytes = 0;
  for (const int slot : slots_to_back_up(plan))
    backup_bytes += 8 * plan.slots[slot].channels * cells(placement.decomposition.block(0).extent());
  const int sharers = backend.on_host() ? world::node_size() : 1;
  placement.has_backup = backup_bytes > 0 && (placement.bytes + backup_bytes) * sharers <=
                                                 kShareWithBackup * static_cast<double>(backend.free_bytes());
  if (placement.has_backup) placement.bytes += backup_bytes;
  return placement;
}

}  // namespace fp64sim
