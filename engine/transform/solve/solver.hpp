// Rewrites each `solve` stage as plain stages: a Krylov method round a multigrid cycle. Its sums are exact,
// so it takes the same iterations, with the same bits, on any ranks.
#pragma once

#include "engine/ir/problem.hpp"

namespace fp64sim {

// Adds hidden fields and scalars, and coarse grids. Throws ConfigError.
void expand_solves(Problem& problem);

}  // namespace fp64sim
