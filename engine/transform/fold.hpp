// Puts the params' values in their places, and works out what is made of them alone. With c = 3:
//   u + c^2 / 4 * lap(u)   becomes   u + 2.25 * lap(u)
// It comes last, so that the other passes can tell a param from a number.
#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim {

void fold_params(Problem& problem, Monitors& monitors);

}  // namespace fp64sim
