// Rewrites each `integrate` stage as plain stages, so that it runs, fuses and rounds like any others.
//
// The fields themselves hold each intermediate value, and `t` is set to its time. So `before`, `after`,
// kernels and walls need to know nothing of the method.
#pragma once

#include "engine/ir/problem.hpp"

namespace fp64sim {

// Adds hidden fields and scalars. Throws ConfigError.
void expand_integrators(Problem& problem);

}  // namespace fp64sim
