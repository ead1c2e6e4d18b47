#pragma once

#include "engine/problem/problem.hpp"
#include "engine/run/state.hpp"

namespace fp64sim {

// Gives every level of every field its `init` or `history`. The host computes them whatever the backend,
// so that all start from the same bits, and a slab at a time, so that no field exists twice.
void write_initial_values(const Problem& problem, State& state);

}  // namespace fp64sim
