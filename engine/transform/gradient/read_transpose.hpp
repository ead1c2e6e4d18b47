// The transposes of reading a field at a shift and through a kernel. Each takes the cotangent of the value
// that was read, and gives what that adds to the field's. Under `reflect`, for w as the cotangent of u[x+1],
// that is
//   where(1 <= ix, w[x-1], 0) + where(ix == nx - 1, w, 0)
#pragma once

#include <vector>

#include "engine/transform/gradient/workspace.hpp"

namespace fp64sim::gradient {

// One way in which cells are read at a shift: as themselves, or as the sources of one layer of ghosts.
struct Route {
  Box cells;
  Index3 to_reader;   // the offset from such a cell to the one that reads it
  Expression factor;  // of the ghost, in the cell that it is made from
};

// The walls have no values. The direct route comes first.
std::vector<Route> routes_of(const Grid& grid, const Walls& walls, const Index3& shift);

// Of one channel.
Expression transposed_shift(Workspace& workspace, const Walls& walls, const Index3& shift,
                            const Expression& cotangent);

// From the cotangents of the kernel's outputs to those of its inputs.
Expression transposed_kernel(Workspace& workspace, const Walls& walls, int stencil, const Index3& shift,
                             const std::vector<Expression>& cotangents);

}  // namespace fp64sim::gradient
