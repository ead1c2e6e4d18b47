#pragma once

#include <vector>

#include "engine/plan/lower/tap_sums.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// Appends the stage that computes the stencil's operand, ghosts included, and then the Correlate.
void lower_correlation(const Correlation& correlation, Plan& plan,
                       const std::vector<std::vector<TapSum>>& sums, bool starting, Actions& actions);

}  // namespace fp64sim
