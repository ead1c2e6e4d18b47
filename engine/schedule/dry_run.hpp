// The sweeps that a run will be made of, found without running it.
#pragma once

#include <vector>

#include "engine/schedule/graph.hpp"

namespace fp64sim {

// A run looks for NaN at the multiples of this step, so no sweep passes one.
inline constexpr Index kFiniteCheckEvery = 100;

struct ExpectedSweep {
  SweepGraph graph;
  double per_step = 0;      // how often it runs; 0 in `setup`, or if only an interruption can bring it about
  double for_gradient = 0;  // likewise, among the steps with the tape and the steps back
};

// The commonest first. A loop with `until` counts for some typical number of passes. Of a coarse grid,
// they are those of one cycle.
std::vector<ExpectedSweep> dry_run(const Plan& plan, const SweepRules& rules);

// How often a step runs the cycle of each of the plan's coarse grids, with loops counted likewise.
std::vector<double> cycles_per_step(const Plan& plan);

}  // namespace fp64sim
