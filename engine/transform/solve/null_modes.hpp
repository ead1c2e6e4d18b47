// The shapes that an operator sends to 0, or nearly so. No residual tells of an error of such a shape.
#pragma once

#include "engine/transform/solve/system.hpp"

namespace fp64sim {

bool may_send_constants_to_zero(const Problem& problem, const LinearOperator& linear, int field);

// Gives `mean_factor` to each unknown whose level may be free. The stages use the directions, which must
// be 1 in the cells that are solved for.
void find_free_levels(System& system, Stages& stages);

// Of an operator on this unknown: a number, or a reduction.
algebra::Expression may_hide_mode(const Problem& problem, const UnknownField& unknown,
                                  const LinearOperator& linear, const algebra::Expression& inverse_diagonal);

}  // namespace fp64sim
