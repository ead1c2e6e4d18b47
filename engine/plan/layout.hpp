#pragma once

#include "engine/core/box.hpp"

namespace fp64sim {

// The axes in the order that they are stored: that of the planes, of the rows, and along a row.
using StorageOrder = std::array<int, 3>;
inline constexpr StorageOrder kArrayOrder{kZ, kY, kX};

// From z, y, x to the storage order, and back.
constexpr Index3 permuted(const Index3& triple, const StorageOrder& order) {
  return {triple[order[0]], triple[order[1]], triple[order[2]]};
}
constexpr Box permuted(const Box& box, const StorageOrder& order) {
  return {permuted(box.lo, order), permuted(box.hi, order)};
}
constexpr StorageOrder inverse(const StorageOrder& order) {
  StorageOrder places{};
  for (int place = 0; place < 3; ++place) places[order[place]] = place;
  return places;
}

// Where a rank's cells lie in memory. All of its buffers share one layout: channel by channel, with
// contiguous rows. A buffer is named by a pointer to channel 0 of the cell `block.lo`.
struct Layout {
  // In doubles. The block's first cell in every row is aligned to this, if the row is at least this long.
  static constexpr Index kAlignment = 8;
  // This many doubles before and after any cell, ghosts included, can be read, so a vector needs no mask to
  // load.
  static constexpr Index kSlack = 64;

  // The strides leave room for a block of extent `room`, so that all ranks can have the same ones.
  Layout(const Index3& grid_shape, const Box& own_block, const Index3& halo_width, const Index3& room = {},
         const StorageOrder& storage_order = kArrayOrder);

  Index3 shape;  // of the whole grid
  Box block;     // this rank's cells, in global indices
  Index3 halo;
  StorageOrder order;
  bool wraps_rows = false;  // kernels read round the ends of a row, where no ghosts are kept
  Index row;                // strides, in doubles
  Index plane;
  Index channel;
  Index origin;  // from the start of an allocation to the cell `block.lo`

  Index offset(const Index3& cell) const {
    const Index3 place = permuted(cell - block.lo, order);
    return place[0] * plane + place[1] * row + place[2];
  }
  Index3 strides() const { return permuted(Index3{plane, row, 1}, inverse(order)); }  // along z, y and x
  Index doubles(int channels) const;                                                  // to allocate

  // The same memory, as if its axes were called z, y and x in the order that they are stored.
  Layout as_stored() const;
};

}  // namespace fp64sim
