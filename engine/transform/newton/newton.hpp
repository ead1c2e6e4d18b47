// Rewrites each `solve` that is not linear as a damped Newton method: a loop round a linear `solve`.
//
//   solve lap(u) + exp(u) == 0 for u   becomes   repeat:  r = lap(u) + exp(u);  s = exp(u)
//                                                         solve lap(d) + s * d == -r for d
//                                                         u = u + length * d
//
// The step d is near the error that is left, so it ends the loop, as the residual alone never does.
#pragma once

#include "engine/ir/problem.hpp"

namespace fp64sim {

// Adds hidden fields and scalars. Throws ConfigError.
void expand_nonlinear_solves(Problem& problem);

}  // namespace fp64sim
