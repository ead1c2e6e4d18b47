// Formulas of the position, for the passes that rewrite a problem.
#pragma once

#include <array>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

using CellIndices = std::array<algebra::Expression, 3>;  // they need not be whole, nor lie in the grid

CellIndices own_cell_indices();

// 1 in those of the grid's cells that lie in the box, and 0 in the others.
algebra::Expression lies_in(const Box& box, const Index3& shape);

// Puts these in place of iz, iy and ix, and their centres in place of z, y and x. The term reads no field.
algebra::Expression at_cell(const Grid& grid, const TermPtr& term, const CellIndices& cell);

}  // namespace fp64sim
