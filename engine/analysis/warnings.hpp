// What a config may say, but its author seldom means.
#pragma once

#include <string>
#include <vector>

#include "engine/ir/problem.hpp"
#include "engine/ir/recording.hpp"

namespace fp64sim {

// Warnings, as whole diagnostics: of a loop that draws the same random numbers in each pass, and of a past
// level that is read beyond a wall whose value changes with time.
std::vector<std::string> find_warnings(const Problem& problem, const Monitors& monitors);

}  // namespace fp64sim
