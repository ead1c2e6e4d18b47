// The storage order from the grid's shape, and depths and tiles from the sizes of the caches.
#pragma once

#include "kernels/cpu/tiling.hpp"

namespace fp64sim {

// The bytes that one core can count on.
struct CacheSizes {
  Index near;  // its own: one task's part of a tile should fit
  Index far;   // with its share of the last level: what a band keeps from one front to the next should fit
  Index beyond_all;  // a pass that touches more finds nothing of it in any thread's cache the next time
};

CacheSizes cache_sizes(int threads);

int choose_depth(const StepProfile& step, const CacheSizes& caches);

// What tiles are chosen from. Points do not count, and walls only as `walls`.
struct SweepProfile {
  Index passes = 0;
  Index channels = 0;  // that must be in the cache together
  Index all_channels = 0;
  Index3 reach{};          // of one pass after another
  Index block_planes = 1;  // multiples of the planes and of the rows of every register block
  Index block_rows = 1;
  bool reads_cells_once = true;  // no pass reads a channel at two offsets
  Index walls = 0;
};

bool is_best_in_slabs(const Index3& block, const SweepProfile& sweep, int threads, const CacheSizes& caches);

Tiling choose_tiling(const Index3& block, const SweepProfile& sweep, int threads, const CacheSizes& caches);

}  // namespace fp64sim
