#include "engine/plan/correlation.hpp"

#include <algorithm>
#include <cmath>

#include "engine/plan/storage_order.hpp"

namespace fp64sim {
namespace {

constexpr Index kLeastTileCells = 4096, kMostTiles = 4096, kTileRow = 256;
constexpr Index kFieldsOverTileSums = 4;  // in memory, at least
constexpr Index kOutputsInAVector = 8;    // of a backend that takes several outputs at once
constexpr Index kOutputsThatFillVectors = 32;

Index cut_evenly(Index length, Index longest) {
  return ceil_div(length, ceil_div(length, std::max<Index>(longest, 1)));
}

double share_used(Index count, Index width) {
  return static_cast<double>(count) / static_cast<double>(round_up(count, width));
}

}  // namespace

Index weight_count(const Stencil& stencil) {
  Index count = stencil.lists.empty() ? product(stencil.shape) * stencil.inputs * stencil.outputs : 0;
  for (const TapList& list : stencil.lists) count += std::ssize(list.taps) * list.outputs;
  return count;
}

CorrelationOrder::CorrelationOrder(const Stencil& stencil, int channels, const Index3& grid_shape)
    : axes(order_with_long_rows(grid_shape)), channels_in_a_sum(stencil.mixes_channels ? 1 : channels) {
  const auto [planes, rows, row] = permuted(grid_shape, axes);
  const Index both = channels + (stencil.mixes_channels ? stencil.outputs : channels);
  const Index cells = std::max({kLeastTileCells, product(grid_shape) / kMostTiles,
                                kFieldsOverTileSums * weight_count(stencil) / both});
  const Index x =
      std::min(row, round_up(cut_evenly(row, std::max(kTileRow, cells / (planes * rows))), kLanes));
  const auto side = static_cast<Index>(std::sqrt(static_cast<double>(cells) / static_cast<double>(x)));
  const Index z = cut_evenly(planes, std::max(side, cells / (x * rows)));
  tile = permuted(Index3{z, cut_evenly(rows, cells / (x * z)), x}, inverse(axes));
  for (int axis = 0; axis < 3; ++axis) tiles[axis] = ceil_div(grid_shape[axis], tile[axis]);

  // A vector holds the cells of a row, or several outputs: whichever leaves less of it empty.
  const Index outputs = stencil.lists.empty() ? stencil.outputs : stencil.lists.front().outputs;
  if (outputs < kOutputsThatFillVectors && share_used(x, kLanes) > share_used(outputs, kOutputsInAVector))
    lanes = kLanes;
}

}  // namespace fp64sim
