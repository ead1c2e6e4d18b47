// A heat capacity or a density that divides the fluxes hides an equation's symmetry, and multigrid needs
// that:
//   u - dt * div / c - old   times c is   c * u - dt * div - c * old
#pragma once

#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

// The term times the outermost divisor that varies in space and that all its ties between cells share. That
// divisor is cancelled, not multiplied out. Null if there is none.
TermPtr without_row_divisor(const TermPtr& term, int unknown);

// A mask, or any other factor of a whole equation, says only where the equation holds:
//   0 - open * (lap(u) - f)   has the factor   open   and the rest   -(lap(u) - f)
struct Factored {
  algebra::Expression factor;
  algebra::Expression rest;
};
Factored without_row_factor(const TermPtr& term, const std::vector<int>& unknowns);

}  // namespace fp64sim
