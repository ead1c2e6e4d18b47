// Which axis each channel of a vector lies along.
#pragma once

#include <vector>

#include "engine/ir/problem.hpp"

namespace fp64sim {

// The axes that have more than one cell, in the order x, y, z.
inline std::vector<int> vector_axes(const Grid& grid) {
  std::vector<int> axes{kX, kY, kZ};
  std::erase_if(axes, [&](int axis) { return grid.shape[axis] == 1; });
  return axes;
}

// Three channels are x, y and z on any grid.
inline std::vector<int> vector_axes(const Grid& grid, int channels) {
  return channels == 3 ? std::vector<int>{kX, kY, kZ} : vector_axes(grid);
}

}  // namespace fp64sim
