#include "engine/exec/fft/fourier_pencils.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "engine/analysis/waves.hpp"
#include "engine/exec/fft/wave_tables.hpp"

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

std::vector<Pencils> choose_pencils(const Index3& shape, const std::vector<int>& axes, int ranks,
                                    std::vector<Pencils> first) {
  std::vector<Pencils> all = std::move(first);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (all.empty() || all.back().blocks.split()[axes[i]] > 1) {
      const Index3 split = choose_split(shape, std::span(axes).subspan(i), ranks);
      all.push_back({{shape, split, static_cast<int>(product(split))}, {}});
    }
    all.back().axes.push_back(axes[i]);
  }
  return all;
}

std::vector<Pencils> choose_pencils(const TransformSolve& solve, const Decomposition& grid) {
  return choose_pencils(grid.shape(), transformed_axes(solve, grid.shape()), grid.ranks(), {{grid, {}}});
}

Redistribution::BlockOffset place_in(const Decomposition& blocks, const Layout& layout, int axis,
                                     Index cell) {
  const Index block = blocks.place_of(axis, cell);
  return {block, (cell - blocks.first_cell(axis, block)) * layout.strides()[axis]};
}

Redistribution transpose(const Decomposition& from, const Layout& from_layout, const Decomposition& to,
                         const Layout& to_layout) {
  Redistribution move(from.split(), to.split());
  for (int axis = 0; axis < 3; ++axis) {
    for (Index cell = 0; cell < from.shape()[axis]; ++cell)
      move.map(axis, place_in(from, from_layout, axis, cell), place_in(to, to_layout, axis, cell));
  }
  return move;
}

std::array<int, 2> plane_across(const Layout& layout, int axis) {
  std::array<int, 2> plane{};
  std::ranges::remove_copy(layout.order, plane.begin(), axis);
  const Index3 extent = layout.block.extent();
  if (extent[plane[1]] < std::min(extent[plane[0]], Layout::kAlignment))  // too few to fill a vector
    std::swap(plane[0], plane[1]);
  return plane;
}

FourierLines lines_along(const Layout& layout, int axis) {
  FourierLines lines{};
  lines.length = layout.shape[axis];
  lines.stride = layout.strides()[axis];
  const std::array<int, 2> plane = plane_across(layout, axis);
  for (const int i : {0, 1}) {
    lines.count[i] = layout.block.extent()[plane[i]];
    lines.apart[i] = layout.strides()[plane[i]];
  }
  return lines;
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
    const std::vector<Pencils> all =
        choose_pencils(fft.shape.complex_shape(), fft.shape.transformed_axes(), ranks);
    double cells = 0;
    for (const Pencils& each : all)
      cells = std::max(cells, cells_in_block(each.blocks.shape(), each.blocks.split()));
    if (fft.spectra_owner == number) spectra += cells * static_cast<double>(fft.pairs.size());
    // Several ranks have a second array to transpose into, and messages each way. One more holds the weights.
    work = std::max(work, cells * (working_channels(plan, fft) * (ranks > 1 ? 4 : 1) + 1));
  }
  return (spectra + work) * 2 * sizeof(double);
}

double transform_solve_bytes(const Plan& plan, const Decomposition& grid) {
  std::map<Waves, double> tables;
  double work = 0;
  for (const TransformSolve* solve : plan.transform_solves) {
    const std::vector<Pencils> all = choose_pencils(*solve, grid);
    double cells = 0;
    for (const Pencils& each : all) {
      cells = std::max(cells, cells_in_block(grid.shape(), each.blocks.split()));
      for (const int axis : each.axes) {
        const Waves waves{grid.shape()[axis], solve->ends[axis]};
        tables[waves] = wave_table_bytes(waves);
      }
    }
    const auto arrays = static_cast<double>(std::min<std::size_t>(all.size() - 1, 2));
    if (arrays > 0) work = std::max(work, cells * (arrays + 2));
  }
  double bytes = work * sizeof(double);
  for (const auto& entry : tables) bytes += entry.second;
  return bytes;
}

}  // namespace fp64sim
