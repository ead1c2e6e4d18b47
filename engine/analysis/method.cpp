// Costs are for one cell, in the time that a CPU takes over one FMA of a large dense kernel.
#include "engine/analysis/method.hpp"

#include <algorithm>

#include "engine/ir/weights.hpp"

namespace fp64sim {
namespace {

constexpr double kPassCost = 30;       // of reading a channel and writing one
constexpr double kSparseTapCost = 3;   // since no two taps share a load
constexpr double kLineTapCost = 2;     // of a separable kernel
constexpr double kTransformCost = 42;  // of one channel, along one axis, in one direction
constexpr double kProductCost = 80;    // of one input's spectrum and one output's weights

double growth(Index length, Index by) { return 1 + static_cast<double>(by) / static_cast<double>(length); }

// The passes go along x, y and z, and each is computed as far beyond the grid as the later ones read.
double separable_cost(const Stencil& stencil, const Index3& grid) {
  double cost = 0;
  double cells = 1;
  for (const int axis : {kZ, kY, kX}) {
    if (stencil.shape[axis] == 1) continue;
    cost += cells * (kPassCost + kLineTapCost * static_cast<double>(stencil.shape[axis]));
    cells *= growth(grid[axis], 2 * reach(stencil)[axis]);
  }
  return cost;
}

double direct_cost(const Stencil& stencil, const Index3& grid) {
  if (stencil.factors) return std::max(kPassCost, separable_cost(stencil, grid));
  const auto needed = static_cast<double>(non_zero_weights(stencil));
  const double all = stencil.lists.empty() ? static_cast<double>(stencil.weights.size()) : needed;
  return kPassCost + std::min(all, kSparseTapCost * needed);
}

double fft_cost(const Stencil& stencil, const Index3& grid) {
  double cells = 1;
  double axes = 0;
  for (const int axis : {kZ, kY, kX}) {
    const Index padding = reach(stencil)[axis];
    if (padding == 0) continue;
    cells *= growth(grid[axis], fft_length(grid[axis] + padding) - grid[axis]);
    ++axes;
  }
  const double channels = stencil.inputs + stencil.outputs;
  const double products = stencil.mixes_channels ? static_cast<double>(channel_pairs(stencil).size()) : 0;
  return channels * kPassCost +
         cells * (channels * std::max(axes, 1.0) * kTransformCost + products * kProductCost);
}

}  // namespace

Index fft_length(Index cells) {
  Index best = 1;
  while (best < cells) best *= 2;
  for (Index fives = 1; fives < best; fives *= 5) {
    for (Index odd = fives; odd < best; odd *= 3) {
      Index length = odd;
      while (length < cells) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

double gain_from_fft(const Stencil& stencil, const Index3& grid) {
  return direct_cost(stencil, grid) / fft_cost(stencil, grid);
}

}  // namespace fp64sim
