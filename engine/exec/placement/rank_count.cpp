#include "engine/exec/placement/rank_count.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "engine/exec/fft/fourier_pencils.hpp"
#include "engine/exec/placement/coarse_placement.hpp"
#include "engine/exec/placement/step_estimate.hpp"
#include "engine/plan/cost.hpp"
#include "engine/schedule/dry_run.hpp"

namespace fp64sim {
namespace {

constexpr double kLaunchesPerReduction = 10;    // the devices run dry while the hosts add up
constexpr double kLaunchesPerSmallPass = 0.25;  // in a sequence
constexpr double kMostHeadroom = 256e6;         // bytes
constexpr double kTripsPerFft = 3;              // through all of its arrays and spectra
constexpr double kTransposedSharePerFft = 1.5;  // of those, there and back

// To copy the finer grid's cells down, or up again. The first rank takes in those of the ranks that drop out.
double transfer_clocks(const Placement& finer, const Placement& coarse, Accelerator& costs) {
  const double block_bytes = sizeof(double) * static_cast<double>(finer.decomposition.block(0).cells());
  const double senders = static_cast<double>(finer.decomposition.ranks()) / coarse.decomposition.ranks() - 1;
  return (senders > 0 ? kLaunchesPerExchange : 1) * costs.launch_clocks() +
         costs.memory_clocks(2 * block_bytes) + costs.link_clocks(senders * block_bytes);
}

// Of all the grids below this one, in one of its steps or cycles.
double coarse_clocks(const Plan& plan, const Placement& placement, Accelerator& costs) {
  const std::vector<double> cycles = cycles_per_step(plan);
  double clocks = 0;
  for (std::size_t i = 0; i < cycles.size(); ++i) {
    const Plan& coarse = plan.coarse[i];
    const Placement own = place_coarse(coarse, placement);
    const double passes = own.fuses ? estimate_step(coarse, own, costs).clocks
                                    : kLaunchesPerSmallPass * static_cast<double>(step_cost(coarse).stages) *
                                          costs.launch_clocks();
    const double transfers = placement.fuses ? 2 * transfer_clocks(placement, own, costs) : 0;
    clocks += cycles[i] * (passes + transfers + coarse_clocks(coarse, own, costs));
  }
  return clocks;
}

// Each axis is a trip through the block each way. Each transpose also packs it, sends it and unpacks it.
double transform_solve_clocks(const Plan& plan, const Decomposition& grid, Accelerator& costs) {
  const double bytes = sizeof(double) * static_cast<double>(grid.block(0).cells());
  const double sent = bytes * (grid.ranks() - 1) / grid.ranks();
  const double trip = costs.launch_clocks() + costs.memory_clocks(2 * bytes);
  const double transposition =
      kLaunchesPerExchange * costs.launch_clocks() + costs.memory_clocks(4 * bytes) + costs.link_clocks(sent);
  double clocks = 0;
  for (const TransformSolve* solve : plan.transform_solves) {
    for (const Pencils& each : choose_pencils(*solve, grid))
      clocks += 2 * (static_cast<double>(each.axes.size()) * trip + transposition);
    clocks -= trip + 2 * transposition;
  }
  return clocks;
}

double clocks_per_step(const Plan& plan, const Placement& placement, Accelerator& costs) {
  const StepEstimate step = estimate_step(plan, placement, costs);
  const double ranks = placement.decomposition.ranks();
  const double launches = step.reductions * kLaunchesPerReduction;
  const double fft_share = static_cast<double>(plan.ffts.size()) * fft_bytes(plan, 1) / ranks;
  return step.clocks + transform_solve_clocks(plan, placement.decomposition, costs) +
         coarse_clocks(plan, placement, costs) + launches * costs.launch_clocks() +
         costs.memory_clocks(kTripsPerFft * fft_share) +
         costs.link_clocks(kTransposedSharePerFft * fft_share * (ranks - 1) / ranks);
}

std::optional<Placement> place_if_possible(const Plan& plan, Backend& backend, int ranks) try {
  return place(plan, backend, ranks);
} catch (const ConfigError&) {
  return std::nullopt;  // the grid has too few cells along its axes
}

// In bytes: the traffic, and as many more as could move in the time of the arithmetic.
double work_of(double bytes, double flops) {
  constexpr double kFlopsPerByte = 8;
  return bytes + flops / kFlopsPerByte;
}

double work_of_step(const Plan& plan) {
  const StepCost cost = step_cost(plan);
  double work = work_of(static_cast<double>(cost.bytes), static_cast<double>(cost.flops));
  for (const Index length : plan.problem.grid.shape) work *= static_cast<double>(length);
  return work + fft_bytes(plan, 1);
}

}  // namespace

bool could_gain_from_a_device(double bytes, double flops) {
  constexpr double kLeastWork = 1e9;  // a twentieth of a second on a laptop
  return work_of(bytes, flops) >= kLeastWork;
}

bool could_gain_from_a_device(const Plan& plan) {
  constexpr Index kAssumedSteps = 10'000;  // where dt varies
  constexpr double kAssumedPasses = 30;    // of a loop
  const TimeSpan& span = plan.problem.time;
  const auto steps = static_cast<double>(span.last_step({span.dt}).value_or(kAssumedSteps));
  const double passes = step_cost(plan).has_loops ? kAssumedPasses : 1;
  return could_gain_from_a_device(work_of_step(plan) * passes * steps, 0);
}

bool could_gain_from_devices(const Plan& plan) {
  constexpr double kLeastWork = 64e6;  // 20 microseconds on an H100
  return work_of_step(plan) >= kLeastWork;
}

std::optional<int> ranks_that_pay(const Plan& plan, Backend& backend, int most) {
  const auto free = static_cast<double>(backend.free_bytes());
  std::optional<int> best;
  double least_cost = HUGE_VAL;
  for (int ranks = 1; ranks <= most; ++ranks) {
    const std::optional<Placement> placement = place_if_possible(plan, backend, ranks);
    if (!placement || placement->bytes > free) continue;
    // Kernels and the buffers for transfers take memory too, so a tight fit is the last resort.
    const bool is_tight = placement->bytes + std::min(placement->bytes / 2, kMostHeadroom) > free;
    const double cost =
        is_tight ? HUGE_VAL : clocks_per_step(plan, *placement, *backend.accelerator()) * std::sqrt(ranks);
    if (cost > least_cost) continue;
    best = ranks;
    least_cost = cost;
  }
  return best;
}

}  // namespace fp64sim
