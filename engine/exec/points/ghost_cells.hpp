// The ghosts next to the walls, worked out on the host for the probes that lie there.
#pragma once

#include <span>
#include <vector>

#include "engine/plan/plan.hpp"

namespace fp64sim {

// The cell of the grid that a ghost is made from. Any other cell is its own.
Index3 source_of_ghost(const Grid& grid, const Field& field, Index3 cell);

// The ghost is factor * its source + offset.
struct GhostFormula {
  double factor = 1;
  double offset = 0;
};

// By channel. `scalars` are the clock and the problem's scalars, as HostCode reads them.
std::vector<GhostFormula> ghost_formulas(const Plan& plan, int field, const Index3& cell,
                                         std::span<const double> scalars);

}  // namespace fp64sim
