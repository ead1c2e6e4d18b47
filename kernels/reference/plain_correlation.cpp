#include "kernels/reference/plain_correlation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "engine/backend/box_copy.hpp"
#include "engine/core/float_mode.hpp"
#include "engine/plan/correlation.hpp"

namespace fp64sim {
namespace {

double sum_over_tile(const CorrelatedBox& box, const Index3& tile, const double* input,
                     const double* cotangent) {
  Box cells;
  for (int axis = 0; axis < 3; ++axis) {
    const Index first = tile[axis] * box.tile[axis];
    cells = cells.with_range(axis, first, std::min(first + box.tile[axis], box.extent[axis]));
  }
  std::array<double, CorrelationOrder::kLanes> chains{};
  for (Index channel = 0; channel < box.channels_in_a_sum; ++channel) {
    for (Index z = cells.lo[0]; z < cells.hi[0]; ++z) {
      for (Index y = cells.lo[1]; y < cells.hi[1]; ++y) {
        for (Index x = cells.lo[2]; x < cells.hi[2]; ++x) {
          const Index at =
              channel * box.channel + z * box.strides[0] + y * box.strides[1] + x * box.strides[2];
          double& chain = chains[box.lanes == 1 ? 0 : (x - cells.lo[2]) % CorrelationOrder::kLanes];
          chain = std::fma(input[at], cotangent[at], chain);
        }
      }
    }
  }
  return (chains[0] + chains[1]) + (chains[2] + chains[3]);
}

}  // namespace

PlainCorrelation::PlainCorrelation(TiledCorrelation correlation) : work_(std::move(correlation)) {}

void PlainCorrelation::sum_tiles(const double* input, const double* cotangent, double* sums, bool adds) {
  const CorrelatedBox& box = work_.box;
  for (Index number = 0; number < work_.tiles(); ++number) {
    const Index3 tile = cell_at(number, {box.tiles[0], box.tiles[1], box.tiles[2]});
    for (const SumPatch& patch : work_.patches) {
      for (Index tap = 0; tap < patch.taps; ++tap) {
        for (Index output = 0; output < patch.outputs; ++output) {
          const double sum = sum_over_tile(box, tile, input + work_.taps[patch.first_tap + tap],
                                           cotangent + (patch.first_output + output) * box.channel);
          double& to = sums[number * box.sums + patch.first_sum + tap * patch.apart + output];
          to = adds ? to + sum : sum;
        }
      }
    }
  }
}

void PlainCorrelation::add_up(const double* sums, Index tiles, Index length, double* table) {
  constexpr Index kAtOnce = 512;
#pragma omp parallel for schedule(static) if (length > kAtOnce && tiles * length > kDoublesWorthThreads)
  for (Index first = 0; first < length; first += kAtOnce) {
    const DefaultFloatMode mode;
    const Index count = std::min(kAtOnce, length - first);
    std::array<double, kAtOnce> totals{};
    for (Index tile = 0; tile < tiles; ++tile) {
#pragma omp simd
      for (Index i = 0; i < count; ++i) totals[i] += sums[tile * length + first + i];
    }
    for (Index i = 0; i < count; ++i) table[first + i] += totals[i];
  }
}

}  // namespace fp64sim
