// Whether sines and cosines diagonalise an operator, and if so its eigenvalues (engine/analysis/waves.hpp).
//   u - k * lap(u)   with unit cells gives   1 + k sx + k sy + k sz
//
// The coefficients must be the same in every cell and even along each axis, and each ghost that is read must
// be plus or minus a cell, or the 0 that an odd function has at its point of symmetry.
#pragma once

#include <optional>

#include "engine/transform/solve/linear_operator.hpp"

namespace fp64sim {

// Without its fields and scalars. None if transforms cannot solve it, or if multigrid is the better method.
std::optional<TransformSolve> spectrum_of(const Problem& problem, const LinearOperator& linear, int unknown);

}  // namespace fp64sim
