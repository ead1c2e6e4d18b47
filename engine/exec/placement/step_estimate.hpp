// What a step will take on a backend that fuses, by its cost model.
#pragma once

#include <map>
#include <set>

#include "engine/backend/accelerator.hpp"
#include "engine/exec/placement/placement.hpp"

namespace fp64sim {

// To pack, to unpack, for the rims, and as long again for the messages.
inline constexpr double kLaunchesPerExchange = 6;

struct StepEstimate {
  // For an average step of the largest block:
  double clocks = 0;
  double launches = 0;
  double reductions = 0;      // over several ranks
  double bytes_per_cell = 0;  // of memory traffic, if each kernel reads and writes its arrays once

  int most_steps_fused = 0;
  Obstacle obstacle;  // to running the commonest sweep that takes several launches as one; empty if none does
  std::map<Fusion, double> fusions;  // with the share of the steps that each takes in its commonest sweep
  std::set<int> slots_written;       // by those
};

// The share of the steps that a fusion takes. On a coarse grid, it counts by the share of the finer one's
// cells.
double share_of_work(const Fusion& fusion, double sweeps_per_step);

StepEstimate estimate_step(const Plan& plan, const Placement& placement, Accelerator& costs);

}  // namespace fp64sim
