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

// Short axes go first, so that rows are long. Axes that are all long enough keep their order.
StorageOrder choose_storage_order(const Index3& shape);

int choose_depth(const StepProfile& step, const CacheSizes& caches);

// For a sweep that touches this many channels, and whose passes together reach this far.
Tiling choose_tiling(const Index3& block, const Index3& reach, Index channels, int threads,
                     const CacheSizes& caches);

}  // namespace fp64sim
