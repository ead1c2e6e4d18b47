// The terms that the pass `walls` adds in the cells beside a wall: where(7 == ix, F, 0).
// The number comes first, which tells their condition from those of other passes.
#pragma once

#include <array>
#include <utility>
#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

algebra::Expression is_wall_layer(int axis, Index index);

bool is_wall_term(const Term& term);  // a `where` on that condition

// The axis and the index of a wall term's layer.
std::pair<int, Index> layer_of(const Term& wall_term);

// A wall that is not linear gives NaN where its value was not found.
algebra::Expression nan_if_wall_is_lost(const algebra::Expression& is_lost, const algebra::Expression& value);
bool may_lose_a_wall(const Problem& problem);

// The layers of cells in which the wall terms among these parts act, by axis and side.
std::array<std::array<Index, 2>, 3> depths_of_wall_terms(const std::vector<const Term*>& parts,
                                                         const Index3& shape);

}  // namespace fp64sim
