// A kernel computes both branches of a `where`, so every cell would pay for a wall that reads fields. Where
// that is costly, and the grid is large, only the layers of cells beside each wall compute it:
//
//                                          {T beside walls} on the last layer = T + where(7 == ix, F, 0)
//   T = T + where(7 == ix, F, 0)     ->    T = T + 0
//                                          T on the last layer = {T beside walls}
#pragma once

#include "engine/ir/problem.hpp"

namespace fp64sim {

void split_off_wall_layers(Problem& problem);

}  // namespace fp64sim
