// A heat capacity or a density that divides the fluxes hides an equation's symmetry, and multigrid needs
// that:
//   u - dt * div / c - old   times c is   c * u - dt * div - c * old
#pragma once

#include "engine/ir/algebra.hpp"

namespace fp64sim {

// The term times the outermost divisor that varies in space and that all its ties between cells share. That
// divisor is cancelled, not multiplied out. Null if there is none.
TermPtr without_row_divisor(const TermPtr& term, int unknown);

}  // namespace fp64sim
