// The order of a Correlation's roundings, which follows from the stencil and the whole grid alone.
//
// The grid is cut into tiles. For each weight, a tile's products form a chain of FMAs from +0, channel by
// channel and in the order of `axes`. With 4 lanes, the cells of each row are dealt out to four chains, which
// end as (a + b) + (c + d). The tiles' sums are added in order, and their total is added to the table.
//
// Exact sums would need no order, but a Total takes 576 bytes, and a layer may have millions of weights.
#pragma once

#include <vector>

#include "engine/ir/stencil.hpp"
#include "engine/plan/layout.hpp"

namespace fp64sim {

// The length of a stencil's table of sums. That is ordered as `weights`, or as those of each list in turn.
Index weight_count(const Stencil& stencil);

struct CorrelationOrder {
  static constexpr int kLanes = 4;

  // `channels` are the operand's.
  CorrelationOrder(const Stencil& stencil, int channels, const Index3& grid_shape);

  StorageOrder axes;
  Index3 tile{};   // these two are by z, y and x
  Index3 tiles{};  // the last along an axis may be shorter
  int lanes = 1;
  int channels_in_a_sum;
};

}  // namespace fp64sim
