// An adjoint as one expression: a sum of shifts of its argument, with coefficients that change near the
// walls. An equation needs this form where the argument reads the unknown. Under `mirror`, with the weights
// [a, b, c], the coefficient of v[x-1] is
//   where(ix < 1, 0, c + where(ix == 1, a, 0))
#pragma once

#include "engine/transform/adjoint/transposition.hpp"

namespace fp64sim {

// Throws ConfigError for a use that has no such form, or too large a one.
TermPtr written_out(const Problem& problem, const Transposition& use);

// That form holds only inside the grid. Throws ConfigError if it is read this far along an axis with walls.
void require_read_inside(const Problem& problem, const Transposition& use, const Index3& reach_of_reader);

}  // namespace fp64sim
