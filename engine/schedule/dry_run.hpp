// The sweeps that a run will be made of, found without running it.
#pragma once

#include <vector>

#include "engine/schedule/graph.hpp"

namespace fp64sim {

// A run looks for NaN at the multiples of this step, so no sweep passes one.
inline constexpr Index kFiniteCheckEvery = 100;

struct ExpectedSweep {
  SweepGraph graph;
  double per_step = 0;  // how often it runs; 0 in `setup`, or if only an interruption can bring it about
};

// The commonest first. A loop with `until` counts for some typical number of passes.
std::vector<ExpectedSweep> dry_run(const Plan& plan, const SweepRules& rules);

}  // namespace fp64sim
