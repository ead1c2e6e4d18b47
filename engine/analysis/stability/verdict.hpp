// When growth is certain enough to refuse a config or to end a run, and what is said then.
#pragma once

#include <optional>

#include "engine/analysis/stability/tangent_step.hpp"
#include "engine/ir/recording.hpp"

namespace fp64sim::stability {

// Throws ConfigError if the config alone shows that, over the run, some wave grows 10 times more than it
// would as dt goes to 0. What depends on changing values, files or random numbers is left to `judge_growth`.
void require_stable_dt(const Problem& problem, const Monitors& monitors);

// How far a field's range has widened during a run, if at all.
struct Widening {
  Component component;  // of the value that lies furthest out
  double earlier_width;
  double width;
  Index steps;  // between the two
};

inline constexpr double kTellingGrowth = 10;

// The error that ends the run, if dt is the cause. That value is in the cell `run.near`.
std::optional<Error> judge_growth(const Problem& problem, const RunState& run, const Widening& seen);

}  // namespace fp64sim::stability
