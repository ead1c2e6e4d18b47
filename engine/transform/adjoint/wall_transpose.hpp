// The transpose of filling ghosts.
//
// Without its wall's value, a ghost is a multiple of one cell, its source: ghost[p] = factor(p) u[source(p)].
// So the transpose adds factor(p) times what lies at each ghost to that ghost's source. Under `reflect`:
//   result[0] += g[-1],  result[1] += g[-2], ...
// Ghosts under `zero` have no source. Those under `periodic` need no such step, if g is made periodic too.
#pragma once

#include <array>
#include <vector>

#include "engine/ir/at_cell.hpp"
#include "engine/ir/reads.hpp"

namespace fp64sim {

using Walls = std::array<std::array<Face, 2>, 3>;  // as a field's faces

// The rule with a value of 0, under its simplest name. Robin's h stays.
Face linear_part_of(const Face& face);

// Whether ghosts under this rule have a source that the transpose must add to.
bool folds_back(const Face& face);

// The ghosts beyond one face, edge or corner. Along each axis, source = origin + slope * ghost.
struct GhostRegion {
  Box ghosts;
  Index3 origin{};
  Index3 slope{1, 1, 1};  // 1 between the walls, -1 beyond one that reflects, and 0 for `nearest`

  bool is_beyond(int axis) const { return slope[axis] != 1; }
  Index source(int axis, Index ghost) const { return origin[axis] + slope[axis] * ghost; }
  Box sources() const;
};

// Those that are read at these offsets from the grid's cells, which must stay within one reflection of it.
std::vector<GhostRegion> ghost_regions(const Index3& shape, const Walls& walls, const Offsets& read_at);

// At a ghost of the region. Only Robin's depends on where that is.
algebra::Expression ghost_factor(const Grid& grid, const Walls& walls, const GhostRegion& region,
                                 const CellIndices& ghost);

// A kernel with the same results that stays within one reflection of the grid, along the axes whose walls
// fold back. One that has to change needs walls under which a kernel may be wider than the grid.
Stencil within_one_reflection(Stencil stencil, const Index3& shape, const Walls& walls);

}  // namespace fp64sim
