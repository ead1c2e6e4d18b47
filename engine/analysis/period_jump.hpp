// How a term changes when the position moves on by the grid's length, while the fields repeat. Along x:
//   sin(2*pi*x/L) * u   by 0: it is periodic
//   x + u               by L in every cell: it is a ramp
//   x * u               by L * u: it is neither
//
// Periodic means only that the ghosts agree with the cells that they stand for, so a bump or an inclusion
// that keeps away from the walls counts. Formulas of the position and the time are evaluated on both sides,
// on sampled lines of cells. Fields and scalars have no values yet, so nothing may depend on what they hold.
#pragma once

#include <cstdint>

#include "engine/ir/problem.hpp"

namespace fp64sim {

// The indices from `begin` up to but not including `end`, along one axis. They may lie beyond the walls.
struct CellRange {
  Index begin = 0;
  Index end = 0;
};

enum class Periodicity : std::uint8_t { periodic, ramp, neither };  // the best first

// Of a term that is computed on these cells, at the start or else at any time of the run. What stands under
// a shift or a kernel inside it is taken on trust, and needs a call of its own.
Periodicity periodicity_of(const Problem& problem, const Term& term, int axis, const CellRange& cells,
                           bool at_start = false);

}  // namespace fp64sim
