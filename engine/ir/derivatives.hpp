// The derivative of each operation. Operations act cell by cell, so a rule is its own transpose: it serves a
// tangent that goes forwards and an adjoint that goes back alike.
#pragma once

#include <optional>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

// `change` times the derivative of a term::Apply by one of its operands. None where that is 0 but for jumps,
// as for `floor` and for the condition of a `where`. A branch that is not taken gives exactly 0, even for
// NaN.
std::optional<algebra::Expression> times_derivative(const TermPtr& term, int operand,
                                                    const algebra::Expression& change);

}  // namespace fp64sim
