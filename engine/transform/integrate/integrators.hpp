// Rewrites each `integrate` stage as plain stages, so that it runs, fuses and rounds like any others.
//
// The fields and scalars themselves hold each intermediate value, and `t` is set to its time. So `before`,
// `after`, kernels and walls need to know nothing of the method.
#pragma once

#include "engine/ir/problem.hpp"

namespace fp64sim {

// Adds hidden fields and scalars. Throws ConfigError.
void expand_integrators(Problem& problem);

// No dt is too large for a method that controls its error. So this leaves a stage in its place that sets the
// same fields and scalars, and that the test of stability cannot see into.
void expand_integrators_for_stability(Problem& problem);

}  // namespace fp64sim
