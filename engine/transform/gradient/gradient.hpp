// Derives the way back of a gradient (engine/ir/gradient.hpp) as plain stages and linear equations, so that
// it runs fused on every backend and any ranks. With u' for u's cotangent,
//   u: u + k * lap(u)   is taken back by   u' = u' + lap(k * u'),  k' = k' + u' * lap({saved u})
// The run itself only gains stages that save values, and keeps its bits.
#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim {

void derive_gradient(Problem& problem, Monitors& monitors);

}  // namespace fp64sim
