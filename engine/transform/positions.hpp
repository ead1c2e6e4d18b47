// A shifted position runs on past a periodic wall, where a field comes round again. That is right for a
// periodic formula and for a ramp. With any other, such as
//   k: where(x < 0.5, 1, 10)   in   k[x+1] * (u[x+1] - u)
// the two sides of the wall would compute different fluxes through it.
#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim {

// Throws ConfigError where such a formula is read across a periodic wall. It changes nothing.
void check_periodic_positions(const Problem& problem, const Monitors& monitors);

}  // namespace fp64sim
