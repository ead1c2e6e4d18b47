// A wave adds nothing to a sum over the grid, so scalars and reductions feed back only on what is uniform.
// For that one wave a scalar is a field, and a mean is any cell's value:
//   [u: u - dt * E, E: E + dt * mean(u)]   becomes   [u: u - dt * E, E: E + dt * u]   with a field E
#pragma once

#include <optional>

#include "engine/ir/problem.hpp"

namespace fp64sim::stability {

// Its own test of stability lumps the problem for each dt. None if the step has no such feedback, or if a
// wall keeps a field from being uniform.
std::optional<Problem> lumped_problem(const Problem& problem, double dt);

}  // namespace fp64sim::stability
