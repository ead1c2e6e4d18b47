// A problem as text for people: for `fp64sim check --dump`, and for the tests of the passes.
#pragma once

#include <string>

#include "engine/ir/recording.hpp"

namespace fp64sim {

std::string to_text(const Problem& problem, const Monitors& monitors = {});
std::string to_text(const Problem& problem, const Stages& stages);

}  // namespace fp64sim
