// The passes that take a problem from what its author wrote to what can be planned.
#pragma once

#include <span>
#include <string_view>

#include "engine/ir/recording.hpp"

namespace fp64sim {

// It may throw ConfigError. It may look at the params' values, so its result holds for those values alone.
struct CompilerPass {
  std::string_view name;
  void (*run)(Problem& problem, Monitors& monitors);
};

std::span<const CompilerPass> compiler_passes();  // in order

void lower_problem(Problem& problem, Monitors& monitors);  // runs them all

}  // namespace fp64sim
