// Gives each pass of a config's loop random numbers of its own. The loop counts its passes in a scalar, and
// every pass but the first turns each seed into another:
//
//   repeat 9:                  $0 = -1
//     u = u + normal(1)   ->   repeat 9:
//                                $0 = $0 + 1
//                                u = u + normal(where($0, philox(1, $0, 3), 1))
//
// It runs before the passes that add loops of their own, since a solver or an integrator needs the same
// numbers in each of its passes.
#pragma once

#include <optional>

#include "engine/ir/problem.hpp"

namespace fp64sim {

void count_passes_in_draws(Problem& problem);

// The first draw that this changes, in a problem as it is written.
std::optional<Position> first_draw_in_a_loop(const Problem& problem);

}  // namespace fp64sim
