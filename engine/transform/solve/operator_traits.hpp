// What a solver needs to know of an operator before any field has values. It is found by trying seeded random
// values for them, so it follows from the config alone. A wrong guess costs iterations, never the answer.
#pragma once

#include "engine/transform/solve/linear_operator.hpp"

namespace fp64sim {

// Among the cells that are solved for, walls included. Cells on a `mirror` wall count half.
bool is_symmetric(const Problem& problem, const LinearOperator& linear, int unknown);

// Whether its row sum always works against its ties, as in Helmholtz's equation.
bool is_indefinite(const Problem& problem, const LinearOperator& linear);

// Whether both take a first derivative along the same axis, as a gradient and a divergence do.
bool share_first_derivative(const Problem& problem, const LinearOperator& a, const LinearOperator& b);

// How strongly neighbours are tied along each axis, as a rule.
Real3 axis_strengths(const Problem& problem, const LinearOperator& linear);

}  // namespace fp64sim
