// Who sends which cells to whom. A halo may be wider than a neighbour's block, or than the grid,
// so this intersects boxes and does not think in six neighbours.
#pragma once

#include <array>
#include <compare>
#include <vector>

#include "engine/parallel/decomposition.hpp"

namespace fp64sim {

struct HaloShape {
  Index3 width{};
  std::array<bool, 3> periodic{};
  bool corners = false;  // edges and corners too, not only faces
  auto operator<=>(const HaloShape&) const = default;
};

struct Transfer {
  int peer;
  Box from;  // in the sender's block
  Box to;    // in the receiver's halo; across a periodic face, outside the grid
};

// Two ranks list the transfers between them in the same order.
struct HaloSchedule {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  std::vector<Transfer> local;  // from this rank to itself
};

HaloSchedule halo_schedule(const Decomposition& decomposition, int rank, const HaloShape& halo);

}  // namespace fp64sim
