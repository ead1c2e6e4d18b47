#include "kernels/cpu/cpu_correlation.hpp"

#include <omp.h>

#include <algorithm>
#include <cstdint>

#include "engine/core/float_mode.hpp"
#include "engine/plan/layout.hpp"
#include "kernels/cpu/built_in.hpp"

namespace fp64sim {
namespace {

constexpr double kProductsWorthAThread = 400'000;
// The sums and the transposed cotangent then fit the second-level cache.
constexpr Index kMostPatchTaps = 576, kMostPatchOutputs = 48;
constexpr Index kTapStep = 72;  // a multiple of the taps in each kind of register block
constexpr Index kPatchesForAThread = 4;

}  // namespace

CpuCorrelation::CpuCorrelation(const TiledCorrelation& correlation, int threads)
    : PlainCorrelation(correlation) {
  const CorrelatedBox& box = work_.box;
  const double products = static_cast<double>(box.extent[0] * box.extent[1] * box.extent[2]) *
                          static_cast<double>(box.channels_in_a_sum * box.sums);
  team_ = static_cast<int>(std::clamp<double>(products / kProductsWorthAThread, 1, threads));
  const Index outputs = work_.patches.front().outputs;
  const Index most_outputs = round_up(ceil_div(outputs, ceil_div(outputs, kMostPatchOutputs)), 16);
  Index most_taps = box.lanes == 1 ? kMostPatchTaps : kMostPatchTaps / 2;
  patches_ = work_.patches_of_at_most(most_taps, most_outputs);
  while (team_ > 1 && most_taps > kTapStep &&
         work_.tiles() * std::ssize(patches_) < kPatchesForAThread * team_)
    patches_ = work_.patches_of_at_most(most_taps /= 2, most_outputs);
  for (const SumPatch& patch : patches_)
    room_ = std::max<Index>(room_, (256 + box.lanes * (patch.taps + 8)) * round_up(patch.outputs, 16));
  rooms_.resize(team_ * room_ + Layout::kAlignment);
}

void CpuCorrelation::sum_tiles(const double* input, const double* cotangent, double* sums, bool adds) {
  const CorrelationArguments arguments{work_.box, work_.taps.data(), input, cotangent, sums, adds ? 1 : 0};
  const auto correlate_patch = built_in_kernels().correlate_patch;
  const auto first = static_cast<Index>(reinterpret_cast<std::uintptr_t>(rooms_.data()) / sizeof(double));
  double* aligned = rooms_.data() + wrap(-first, Layout::kAlignment);
  const Index patches = std::ssize(patches_);
#pragma omp parallel num_threads(team_)
  {
    const DefaultFloatMode mode;
#pragma omp for schedule(guided) nowait
    for (Index i = 0; i < work_.tiles() * patches; ++i)
      correlate_patch(arguments, patches_[i % patches], i / patches, aligned + omp_get_thread_num() * room_);
  }
}

}  // namespace fp64sim
