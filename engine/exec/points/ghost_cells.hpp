// The ghosts next to the walls, worked out on the host for the probes that lie there.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/exec/points/point_weights.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// The cell of the grid that a ghost is made from. Any other cell is its own.
Index3 source_of_ghost(const Grid& grid, const Field& field, Index3 cell);

// Those that a point's cells and ghosts are made from, each once and in array order.
std::vector<Index3> cells_behind(const Grid& grid, const Field& field, const PointWeights& weights);

// A point's value is its offset, plus each of `cells_behind` times its share.
struct GhostShares {
  std::vector<Index3> cells;
  std::vector<double> shares;   // [cell][the probe's channel]
  std::vector<double> offsets;  // by the probe's channel
};

// `scalars` are the clock and the problem's scalars, as HostCode reads them.
GhostShares ghost_shares(const Plan& plan, const Probe& probe, const PointWeights& weights,
                         std::span<const double> scalars);

// The derivatives of a point's value, as [slope][the probe's channel]. `value_of` takes a cell and one of
// those channels.
std::vector<double> slopes_through_walls(const Plan& plan, const Probe& probe, const PointWeights& weights,
                                         std::span<const Gradient::WallSlope> slopes,
                                         std::span<const double> scalars,
                                         const std::function<double(const Index3&, std::size_t)>& value_of);

// None unless a gradient goes back through the probe, and varies a wall that it reads.
std::span<const Gradient::WallSlope> wall_slopes_of(const Problem& problem, int probe);

}  // namespace fp64sim
