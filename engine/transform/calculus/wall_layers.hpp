// A kernel computes both branches of a `where`, so every cell would pay for a wall that reads fields. Where
// that is costly, and the grid is large, only the layers of cells beside the walls take the whole formula:
//
//                                          {T beside walls} on the last layer = T + where(7 == ix, F, 0)
//   T = T + where(7 == ix, F, 0)     ->    T = T + 0
//                                          T on the last layer = {T beside walls}
#pragma once

#include "engine/ir/algebra.hpp"

namespace fp64sim {

// The condition that this pass looks for. The number comes first, which tells it from those of other passes.
algebra::Expression is_wall_layer(int axis, Index index);

void split_off_wall_layers(Problem& problem);

}  // namespace fp64sim
