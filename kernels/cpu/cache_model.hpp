// The storage order from the grid's shape, and depths and tiles from the sizes of the caches.
#pragma once

#include "kernels/cpu/tiling.hpp"

namespace fp64sim {

// The bytes that one core can count on.
struct CacheSizes {
  Index near;  // its own: one task's part of a tile should fit
  Index far;   // with its share of the last level: what a band keeps from one front to the next should fit
};

CacheSizes cache_sizes();

int choose_depth(const StepProfile& step, const CacheSizes& caches);

// What tiles are chosen from. Walls and points do not count.
struct SweepProfile {
  Index passes = 0;
  Index channels = 0;    // over all buffers
  Index3 reach{};        // of one pass after another
  Index block_rows = 1;  // a multiple of the rows of every register block
};

Tiling choose_tiling(const Index3& block, const SweepProfile& sweep, int threads, const CacheSizes& caches);

}  // namespace fp64sim
