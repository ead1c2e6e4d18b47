// Depths and tiles from the sizes of the caches. A search on the machine gained too little to pay for itself.
#pragma once

#include "kernels/cpu/tiling.hpp"

namespace fp64sim {

// Bytes, for one core.
struct CacheSizes {
  Index second_level;
  Index last_level;
};

CacheSizes cache_sizes();

int choose_depth(const StepProfile& step, const CacheSizes& caches);

// For a sweep that touches this many channels, and whose passes read at most `reach` away.
Tiling choose_tiling(const Index3& block, const Index3& reach, Index channels, int threads,
                     const CacheSizes& caches);

}  // namespace fp64sim
