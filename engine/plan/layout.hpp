#pragma once

#include "engine/core/box.hpp"

namespace fp64sim {

// Where a rank's cells lie in memory. All of its buffers share one layout: channel by channel, with x
// contiguous. A buffer is named by a pointer to channel 0 of the cell `block.lo`.
struct Layout {
  // In doubles. The cell at x = block.lo[kX] of every row is aligned to this, if the row is at least this
  // long.
  static constexpr Index kAlignment = 8;
  // This many doubles before and after any cell, ghosts included, can be read, so a vector needs no mask to
  // load.
  static constexpr Index kSlack = 64;

  // The strides leave room for a block of extent `room`, so that all ranks can have the same ones.
  Layout(const Index3& grid_shape, const Box& own_block, const Index3& halo_width, const Index3& room = {});

  Index3 shape;  // of the whole grid
  Box block;     // this rank's cells, in global indices
  Index3 halo;
  Index row;  // strides, in doubles
  Index plane;
  Index channel;
  Index origin;  // from the start of an allocation to the cell `block.lo`

  Index offset(const Index3& cell) const {
    return (cell[kZ] - block.lo[kZ]) * plane + (cell[kY] - block.lo[kY]) * row + cell[kX] - block.lo[kX];
  }
  Index doubles(int channels) const;  // to allocate
};

}  // namespace fp64sim
