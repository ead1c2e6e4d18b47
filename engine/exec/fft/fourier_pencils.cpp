#include "engine/exec/fft/fourier_pencils.hpp"

#include <algorithm>
#include <limits>

namespace fp64sim {
namespace {

constexpr double kCostOfATranspose = 1.3;  // a split that needs one more has to be this much better balanced

double cells_in_block(const Index3& shape, const Index3& split) {
  double cells = 1;
  for (int axis = 0; axis < 3; ++axis) cells *= static_cast<double>(ceil_div(shape[axis], split[axis]));
  return cells;
}

// Leaves the first of `axes` whole and, if that costs little, the next ones too.
Index3 choose_split(const Index3& shape, std::span<const int> axes, int ranks) {
  const int outer = axes.front() == kZ ? kY : kZ;
  const int inner = 3 - axes.front() - outer;
  Index3 best{};
  double least = std::numeric_limits<double>::infinity();
  for (Index blocks = std::min<Index>(ranks, shape[outer]); blocks >= 1; --blocks) {
    Index3 split{1, 1, 1};
    split[outer] = blocks;
    split[inner] = std::min(ranks / blocks, shape[inner]);
    double cost = cells_in_block(shape, split);
    for (const int axis : axes) cost *= split[axis] > 1 ? kCostOfATranspose : 1;
    if (cost < least) least = cost, best = split;
  }
  return best;
}

}  // namespace

Layout Pencils::layout(int rank, const StorageOrder& order) const {
  return {blocks.shape(),
          rank < blocks.ranks() ? blocks.block(rank) : Box{},
          {},
          blocks.block(0).extent(),
          order};
}

std::vector<Pencils> choose_pencils(const FourierShape& shape, int ranks) {
  const std::vector<int> axes = shape.transformed_axes();
  std::vector<Pencils> all;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (all.empty() || all.back().blocks.split()[axes[i]] > 1) {
      const Index3 split = choose_split(shape.complex_shape(), std::span(axes).subspan(i), ranks);
      all.push_back({{shape.complex_shape(), split, static_cast<int>(product(split))}, {}});
    }
    all.back().axes.push_back(axes[i]);
  }
  return all;
}

int working_channels(const Plan& plan, const FftConvolution& fft) {
  const Stencil& stencil = plan.problem.stencils[fft.stencil];
  return static_cast<int>(fft.channels.size()) + (stencil.mixes_channels ? stencil.outputs : 0);
}

double fft_bytes(const Plan& plan, int ranks) {
  double spectra = 0;
  double work = 0;
  for (int number = 0; number < std::ssize(plan.ffts); ++number) {
    const FftConvolution& fft = plan.ffts[number];
    const std::vector<Pencils> all = choose_pencils(fft.shape, ranks);
    double cells = 0;
    for (const Pencils& each : all)
      cells = std::max(cells, cells_in_block(each.blocks.shape(), each.blocks.split()));
    if (fft.spectra_owner == number) spectra += cells * static_cast<double>(fft.pairs.size());
    // Several ranks have a second array to transpose into, and messages each way. One more holds the weights.
    work = std::max(work, cells * (working_channels(plan, fft) * (ranks > 1 ? 4 : 1) + 1));
  }
  return (spectra + work) * 2 * sizeof(double);
}

}  // namespace fp64sim
