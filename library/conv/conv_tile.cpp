#include "library/conv/conv_tile.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "library/hardware/backends.hpp"

namespace fp64sim {
namespace {

// Times are in nanoseconds on one core.
constexpr double kTileTime = 6000, kThreadsTime = 6000, kRunTime = 100, kRowTime = 8, kCopyTime = 0.25;
constexpr double kFmaTime = 0.05, kWeightTime = 0.4, kFftCellTime = 4;
constexpr double kNearBytes = 400e3;      // that stay in a core's own cache
constexpr double kFarBytes = 12e6;        // and in the shared one
constexpr double kDeviceTileBytes = 1e9;  // a GPU has no cache to suit

// A small tile stays in the cache between its copy in, its passes and its copy out. A large one copies
// fewer cells round it, and makes more use of each weight that it reads.
class TileTime {
 public:
  TileTime(const ConvJob& job, const Index3& cells)
      : layer_(job.layer),
        lowered_(job.lowered.value()),
        cells_(cells),
        inputs_(lowered_.problem.fields[ConvProblem::kInput].channels),
        outputs_(lowered_.problem.fields[ConvProblem::kOutput].channels),
        threads_(job.settings.threads.value_or(omp_get_max_threads())),
        has_gpu_(!job.settings.leaves_gpu_if_small && would_use_device(job.settings.backend)) {
    const Stencil& stencil = lowered_.stencil();
    weights_ = static_cast<double>(stencil.weights.size()) * (stencil.mixes_channels ? 1 : inputs_);
    for (const TapList& list : stencil.lists) weights_ += static_cast<double>(list.weights.size());
  }

  // For all tiles. The last is computed whole, even beyond the output.
  double operator()(const Index3& tile) const {
    Real3 own{}, padded{};
    double tiles = 1;
    for (const int axis : {kZ, kY, kX}) {
      own[axis] = static_cast<double>(tile[axis]);
      padded[axis] = static_cast<double>(tile[axis] + layer_.axes[axis].span() - 1);
      tiles *= static_cast<double>(ceil_div(cells_[axis], tile[axis]));
    }
    // Each run of an array's cells starts with a wait for the memory.
    const auto copy = [&](const Real3& box) {
      const double rows = box[kZ] * box[kY];
      const double runs = tile[kX] < cells_[kX] ? rows : (tile[kY] < cells_[kY] ? box[kZ] : 1);
      return runs * kRunTime + rows * (kRowTime + kCopyTime * box[kX]);
    };
    const Stencil& stencil = lowered_.stencil();
    const double arrays = lowered_.is_by_fft() ? 2.5 : (stencil.factors ? 2 : 1);
    const double bytes = 8 * arrays * (inputs_ * volume(padded) + outputs_ * volume(own));
    const double copies = arrays * (inputs_ * copy(padded) + outputs_ * copy(own));
    if (has_gpu_)
      return tiles * std::max(1.0, bytes / kDeviceTileBytes * bytes / kDeviceTileBytes) +
             tiles * copies / 1e12;

    const double slowing = std::clamp(1 + 0.15 * std::log2(bytes / (kNearBytes * threads_)), 1.0, 1.6) +
                           std::max(0.0, std::log2(bytes / (kFarBytes + kNearBytes * threads_)));
    const double work = slowing * copies + computing(tile, own, padded);
    return tiles * (kTileTime + std::min(work, kThreadsTime + work / threads_));
  }

 private:
  static double volume(const Real3& box) { return box[kZ] * box[kY] * box[kX]; }

  double computing(const Index3& tile, Real3 own, const Real3& padded) const {
    const Stencil& stencil = lowered_.stencil();
    if (lowered_.is_by_fft()) {
      double cells = 1, longest = 1;
      for (const int axis : {kZ, kY, kX}) {
        const auto length = static_cast<double>(lowered_.tile_unit[axis] + layer_.axes[axis].span() - 1);
        cells *= own[axis] / static_cast<double>(lowered_.tile_unit[axis]) * length;
        longest = std::max(longest, length);
      }
      return (inputs_ + outputs_) / 2 * kFftCellTime * longest * 8 * std::ceil(cells / longest / 8);
    }
    const bool has_lone_outputs = !stencil.mixes_channels || stencil.outputs == 1;
    own[kX] = static_cast<double>(round_up(tile[kX], has_lone_outputs ? 16 : 4));
    if (has_lone_outputs && stencil.shape[kY] > 2) own[kY] = static_cast<double>(round_up(tile[kY], 3));
    if (!stencil.factors) return weights_ * (kWeightTime + kFmaTime * 12 * std::ceil(volume(own) / 12));
    double fmas = 0;
    for (const int axis : {kZ, kY, kX}) {
      fmas += volume(own) * static_cast<double>(stencil.shape[axis] * (axis == kX ? 2 : 1));
      own[axis] = padded[axis];
    }
    return inputs_ * kFmaTime * fmas;
  }

  const ConvLayer& layer_;
  const ConvProblem& lowered_;
  Index3 cells_;
  double inputs_, outputs_;
  double threads_;
  bool has_gpu_;
  double weights_ = 0;
};

// Those that cut the axis evenly, from the longest on.
std::vector<Index> tile_lengths(Index cells, Index unit) {
  const Index units = ceil_div(cells, unit);
  std::vector<Index> lengths;
  for (Index parts = 1; lengths.empty() || lengths.back() > unit; parts += 1 + parts / 3) {
    const Index length = unit * ceil_div(units, parts);
    if (lengths.empty() || length < lengths.back()) lengths.push_back(length);
  }
  return lengths;
}

}  // namespace

Index3 choose_tile(const ConvJob& job, const Index3& cells) {
  constexpr Index kRowUnit = 32;  // so that only the last tile of a row has vectors that are not full
  const ConvProblem& lowered = job.lowered.value();
  const Index3& unit = lowered.tile_unit;
  std::vector<Index> along_x = tile_lengths(cells[kX], unit[kX] == 1 ? kRowUnit : unit[kX]);
  if (unit[kX] == 1) along_x.front() = cells[kX];
  const std::vector<Index> along_y = tile_lengths(cells[kY], unit[kY]);
  const TileTime time_of(job, cells);
  Index3 best{};
  double least = HUGE_VAL;
  for (const Index z : tile_lengths(cells[kZ], unit[kZ])) {
    for (const Index y : along_y) {
      for (const Index x : along_x) {
        if (const double time = time_of({z, y, x}); time < least) least = time, best = {z, y, x};
      }
    }
  }
  return best;
}

}  // namespace fp64sim
