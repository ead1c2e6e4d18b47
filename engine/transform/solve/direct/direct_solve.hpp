// Solves A u = b by sine, cosine and Fourier transforms, where they diagonalise A (spectrum.hpp).
//
// A round takes the residual r = b - A u from differences of u, so that neither u's offset nor its walls'
// values enter the transforms, and adds A^-1 r to u. Its error is at most about epsilon times A's condition
// number times that correction. Only if this could pass the tolerance does another round follow.
// The host waits once in a round.
#pragma once

#include <optional>

#include "engine/transform/solve/solvability.hpp"

namespace fp64sim {

// If that serves each unknown, and none reads another, this adds the stages, and tells how they solve.
std::optional<Solver> solve_by_transforms(const System& system, const Inheritance& inheritance,
                                          Stages& stages);

}  // namespace fp64sim
