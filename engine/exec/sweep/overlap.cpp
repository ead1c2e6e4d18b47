#include "engine/exec/sweep/overlap.hpp"

#include <algorithm>

#include "engine/core/environment.hpp"
#include "engine/core/timings.hpp"
#include "engine/exec/placement/step_estimate.hpp"

namespace fp64sim {
namespace {

constexpr Index kProgressCalls = 4;   // while the host computes an interior
constexpr double kHostOverLink = 25;  // the time of a message through the host, over that of one by NVLink

bool is_pass(const Task& task) {
  const auto* launch = std::get_if<Launch>(&task);
  return launch != nullptr && !launch->kernel->pass.wall;
}

// A batch with one pass or one fused kernel, which can then run on any boxes.
class Divisible {
 public:
  Divisible(Batch& batch, const Layout& layout, Backend& backend)
      : batch_(batch),
        layout_(layout),
        backend_(backend),
        pass_(std::ranges::find_if(batch.tasks, is_pass)) {}

  // Whether only its ghosts come before that pass.
  static bool fits(const Batch& batch) {
    const auto first_other = std::ranges::find_if(
        batch.tasks, [](const Task& task) { return !std::holds_alternative<Launch>(task) || is_pass(task); });
    return batch.kernel != nullptr ||
           (std::ranges::count_if(batch.tasks, is_pass) == 1 && is_pass(*first_other));
  }

  Box box() const { return batch_.kernel != nullptr ? batch_.fused.box : std::get<Launch>(*pass_).box; }
  Index3 least_rim() const { return batch_.kernel != nullptr ? batch_.kernel->least_extent() : Index3{}; }
  bool has_later_tasks() const { return batch_.kernel == nullptr && pass_ + 1 != batch_.tasks.end(); }

  void run_on(std::span<const Box> boxes, bool with_ghosts) const {
    Batch part;
    if (with_ghosts) {
      part.wraps = batch_.wraps;
      part.tasks.assign(batch_.tasks.begin(), pass_);
    }
    for (const Box& box : boxes) {
      if (batch_.kernel == nullptr) std::get<Launch>(part.tasks.emplace_back(*pass_)).box = box;
    }
    part.run(backend_, layout_);
    if (batch_.kernel == nullptr) return;
    const timings::Scope timed(batch_.account);
    FusedLaunch launch = batch_.fused;
    for (const Box& box : boxes) {
      launch.box = box;
      batch_.kernel->run(layout_, launch);
    }
  }

  // Ghosts are filled twice: for the interior, and with their corners for the rim.
  void finish(const Box& interior) const {
    run_on(subtract(box(), interior), true);
    if (has_later_tasks()) backend_.run(layout_, {pass_ + 1, batch_.tasks.end()});
  }

 private:
  Batch& batch_;
  const Layout& layout_;
  Backend& backend_;
  std::vector<Task>::iterator pass_;
};

// The cells of a block that need nothing from other ranks. It ends only on the sides that face one.
class Interior {
 public:
  Interior(const SweepContext& context, const Decomposition& decomposition, const Index3& halo_width)
      : within_(context.layout.block) {
    for (int axis = 0; axis < 3; ++axis) {
      const bool is_exchanged = decomposition.split()[axis] > 1 && halo_width[axis] > 0;
      const bool is_periodic = context.plan.periodic[axis];
      has_low_[axis] = is_exchanged && (within_.lo[axis] > 0 || is_periodic);
      has_high_[axis] = is_exchanged && (within_.hi[axis] < context.layout.shape[axis] || is_periodic);
    }
  }

  // Moves in by `width`, and further if the batch's rim would be thin. Returns its part of the batch.
  Box shrink(const Index3& width, const Divisible& batch) {
    Box part = batch.box();
    for (int axis = 0; axis < 3; ++axis) {
      const Index rim = batch.least_rim()[axis];
      if (has_low_[axis])
        part.lo[axis] = within_.lo[axis] = std::max(within_.lo[axis] + width[axis], part.lo[axis] + rim);
      if (has_high_[axis])
        part.hi[axis] = within_.hi[axis] = std::min(within_.hi[axis] - width[axis], part.hi[axis] - rim);
    }
    return within_.empty() ? Box{} : part;  // its cells beyond a wall would then mirror those of the halo
  }

 private:
  Box within_;
  std::array<bool, 3> has_low_{};
  std::array<bool, 3> has_high_{};
};

}  // namespace

std::size_t groups_to_overlap(std::span<const Group> groups, const Accelerator& costs, double bytes,
                              bool is_direct) {
  if (const auto forced = numbers_from_environment("FP64SIM_OVERLAP", 1, 0))
    return std::min<std::size_t>(forced->front(), groups.size());
  const double launches = kLaunchesPerExchange * costs.launch_clocks();
  double exposed =
      launches + costs.link_clocks(bytes) * (is_direct ? 1 : kHostOverLink) - groups.front().clocks;
  std::size_t count = 1;
  // A group's rim takes about as many further launches as an exchange does.
  for (; count < groups.size() && std::min(exposed, groups[count].clocks) > launches; ++count)
    exposed -= groups[count].clocks;
  return count;
}

std::size_t run_with_exchange(std::span<Batch> batches, HaloExchange& exchange, const Index3& halo_width,
                              const SweepContext& context, const Decomposition& decomposition,
                              Backend& backend) {
  const auto timed = [&](auto step) {
    const timings::Scope scope(timings::kHalos);
    (exchange.*step)();
  };
  if (backend.on_host()) timed(&HaloExchange::send);  // a device's send may wait, so its work is queued first
  Interior interior(context, decomposition, halo_width);
  std::vector<std::pair<Divisible, Box>> started;
  for (std::size_t i = 0; i < batches.size() && Divisible::fits(batches[i]); ++i) {
    const Divisible batch(batches[i], context.layout, backend);
    const Box part =
        interior.shrink(i == 0 ? halo_width : max_each(batches[i].reach, batches[i - 1].reach), batch);
    if (part.empty()) break;
    const Index cells_at_once = backend.on_host() ? ceil_div(part.cells(), kProgressCalls) : part.cells();
    for (const Box& slab : slabs(part, cells_at_once)) {
      batch.run_on({&slab, 1}, slab.lo == part.lo);
      timed(&HaloExchange::make_progress);
    }
    started.emplace_back(batch, part);
    if (batch.has_later_tasks()) break;
  }
  if (!backend.on_host()) timed(&HaloExchange::send);
  timed(&HaloExchange::unpack);
  for (const auto& [batch, part] : started) batch.finish(part);
  return started.size();
}

}  // namespace fp64sim
