#include "engine/exec/placement/rank_count.hpp"

#include <cmath>
#include <optional>

#include "engine/exec/fft/fourier_pencils.hpp"
#include "engine/exec/placement/step_estimate.hpp"
#include "engine/plan/cost.hpp"

namespace fp64sim {
namespace {

constexpr double kLaunchesPerReduction = 10;    // the devices run dry while the hosts add up
constexpr double kExchangesPerCoarseGrid = 6;   // in a cycle: down, up, and before each sweep
constexpr double kTripsPerFft = 3;              // through all of its arrays and spectra
constexpr double kTransposedSharePerFft = 1.5;  // of those, there and back

int split_coarse_grids(const Plan& plan, const Placement& placement) {
  int count = 0;
  for (const Plan& coarse : plan.coarse) {
    if (placement.decomposition.ranks() > 1)
      count += 1 + split_coarse_grids(coarse, place_coarse(coarse, placement));
  }
  return count;
}

double clocks_per_step(const Plan& plan, const Placement& placement, Accelerator& costs) {
  const StepEstimate step = estimate_step(plan, placement, costs);
  const double ranks = placement.decomposition.ranks();
  const double launches = step.reductions * kLaunchesPerReduction + split_coarse_grids(plan, placement) *
                                                                        kExchangesPerCoarseGrid *
                                                                        kLaunchesPerExchange;
  const double fft_share = static_cast<double>(plan.ffts.size()) * fft_bytes(plan, 1) / ranks;
  return step.clocks + launches * costs.launch_clocks() + costs.memory_clocks(kTripsPerFft * fft_share) +
         costs.link_clocks(kTransposedSharePerFft * fft_share * (ranks - 1) / ranks);
}

std::optional<Placement> place_if_possible(const Plan& plan, Backend& backend, int ranks) try {
  return place(plan, backend, ranks);
} catch (const ConfigError&) {
  return std::nullopt;  // the grid has too few cells along its axes
}

}  // namespace

bool could_gain_from_devices(const Plan& plan) {
  constexpr double kFewestBytes = 64e6;  // 20 microseconds on an H100
  constexpr double kFlopsPerByte = 8;    // in the same time
  const StepCost cost = step_cost(plan);
  double bytes = static_cast<double>(cost.bytes) + static_cast<double>(cost.flops) / kFlopsPerByte;
  for (const Index length : plan.problem.grid.shape) bytes *= static_cast<double>(length);
  return bytes + fft_bytes(plan, 1) >= kFewestBytes;
}

int ranks_that_pay(const Plan& plan, Backend& backend, int most) {
  const auto free = static_cast<double>(backend.free_bytes());
  int best = 1;
  double least_cost = HUGE_VAL;
  for (int ranks = 1; ranks <= most; ++ranks) {
    const std::optional<Placement> placement = place_if_possible(plan, backend, ranks);
    if (!placement) continue;
    const double cost = placement->bytes <= free
                            ? clocks_per_step(plan, *placement, *backend.accelerator()) * std::sqrt(ranks)
                            : HUGE_VAL;
    if (cost > least_cost) continue;
    best = ranks;
    least_cost = cost;
  }
  return best;
}

}  // namespace fp64sim
