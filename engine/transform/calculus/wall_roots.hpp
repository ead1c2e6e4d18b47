// The rises r from a cell's values c to those on a wall, where r = F(c + r), as terms of that cell.
#pragma once

#include <functional>
#include <vector>

#include "engine/transform/calculus/pieces.hpp"

namespace fp64sim::calculus {

using Values = std::vector<Expression>;

// Gauss's elimination, with the right side as the last column. Empty if a pivot is the number 0.
Values eliminated(std::vector<Values> matrix);

struct WallEquations {
  Values cells;
  std::function<std::vector<Values>(const Values& rises)> linearised;  // the rows of [1 - F' | F - r]
  bool jumps;  // F is not continuous, so there may be no root, as under a thermostat
};

// By a fixed number of damped Newton steps from r = 0, since a kernel has no loop. NaN if they end far from a
// root. Derivatives of the result see only the last step, which gives those of the root itself.
Values wall_roots(const WallEquations& equations);

}  // namespace fp64sim::calculus
