#include "kernels/cpu/cache_model.hpp"

#include <algorithm>
#include <cmath>

namespace fp64sim {

CacheSizes cache_sizes() { return {512 << 10, 8 << 20}; }

int choose_depth(const StepProfile& step, const CacheSizes&) {
  if (step.operations > 100 * step.channels) return 0;
  return static_cast<int>(std::max<Index>(1, 16 / std::max<Index>({step.reach[kZ], step.reach[kY], 1})));
}

Tiling choose_tiling(const Index3& block, const Index3&, Index, int, const CacheSizes&) {
  return {{4, 8, TilingAxes(block).across == kX ? 512 : block[kX]}, 4};
}

}  // namespace fp64sim
