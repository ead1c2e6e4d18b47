// The terms that the pass `walls` adds in the cells beside a wall: where(7 == ix, F, 0).
// The number comes first, which tells their condition from those of other passes.
#pragma once

#include <array>
#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

algebra::Expression is_wall_layer(int axis, Index index);

bool is_wall_term(const Term& term);  // a `where` on that condition

// The layers of cells in which the wall terms among these parts act, by axis and side.
std::array<std::array<Index, 2>, 3> depths_of_wall_terms(const std::vector<const Term*>& parts,
                                                         const Index3& shape);

}  // namespace fp64sim
