// Puts the formulas of `before` in the place of what they set, to show how a derivative hangs on the
// unknowns:
//
//   before: {rate: exp(-1 / T)}
//   integrate: {c: -rate * c, T: rate * c}   ->   -exp(-1 / T) * c,   exp(-1 / T) * c
//
// The results are only near the derivatives. They leave what a loop or a solve sets as it is, and beyond a
// wall they follow the unknowns' rules, not those of the field that is replaced.
#pragma once

#include <vector>

#include "engine/transform/integrate/variable.hpp"

namespace fp64sim::integrate {

// One for each unknown.
std::vector<Expression> inlined_derivatives(const Problem& problem, const std::vector<Unknown>& unknowns,
                                            const Stages& before);

}  // namespace fp64sim::integrate
