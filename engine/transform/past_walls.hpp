// Gives the ghosts of a past level the wall's value at that level's time. A field has one set of walls, so a
// level that is read beyond a wall that changes is copied to a hidden field with walls of its own:
//
//   u: {dirichlet: sin(t)}        {u at t-1}: {dirichlet: sin($0)}
//   u = lap(u[t-1])          ->   $0 = t(u[t-1])
//                                 {u at t-1} = u[t-1]
//                                 u = lap({u at t-1})
//                                 t(u[t-1]) = t
//
// Hidden scalars keep the time and the scalars that such a wall reads, for each level, and checkpoints hold
// them. They are NaN for a level from before the run. The time is then counted back, and a scalar has its
// oldest known value.
#pragma once

#include <optional>

#include "engine/ir/recording.hpp"

namespace fp64sim {

void keep_past_walls(Problem& problem, Monitors& monitors);

// The first read to which this gives other values, in a step as it is written.
std::optional<Position> first_read_of_a_past_wall(const Problem& problem);

}  // namespace fp64sim
