// What the test of stability needs of a config.
#pragma once

#include <optional>

#include "io/config/config.hpp"

namespace fp64sim {

// A copy of the problem as it is written, if its stability is to be tested.
std::optional<Problem> problem_to_test(const Config& config);

// Sets `stability` in the config's problem, which has been through the passes since.
void watch_stability(Config& config, Problem written);

}  // namespace fp64sim
