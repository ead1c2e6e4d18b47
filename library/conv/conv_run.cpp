#include "library/conv/conv_run.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "engine/core/waiting.hpp"
#include "engine/parallel/world.hpp"
#include "library/hardware/backends.hpp"

namespace fp64sim {
namespace {

// A layer needs no large tile to be quick, and a small one stays in the cache.
constexpr Index kHostTileBytes = 40 << 20, kLayerTileBytes = 12 << 20, kDeviceTileBytes = 1 << 30;
constexpr Index kChannelsOfALayer = 48;
constexpr Index kCopiesInALayer = 4;   // computing a cell takes as long as copying so many
constexpr Index kStencilsInATile = 8;  // along z and y at least, since the cells round it are copied too
constexpr Index kScannedDoubles = 1 << 20;
constexpr Index kZeroIndex = -1;  // in the input's map, of a cell that is padded with 0

// Tiles save two whole copies in memory. Nothing is computed twice.
Index3 choose_tile(const ConvJob& job) {
  const Problem& problem = job.lowered.value().problem;
  const Index3& shape = problem.grid.shape;
  const bool has_gpu = !job.settings.leaves_gpu_if_small && would_use_device(job.settings.backend);
  const Index channels =
      problem.fields[ConvProblem::kInput].channels + problem.fields[ConvProblem::kOutput].channels;
  const bool is_layer = channels >= kChannelsOfALayer;
  const Index rows =
      (has_gpu ? kDeviceTileBytes : (is_layer ? kLayerTileBytes : kHostTileBytes)) / 8 / channels / shape[kX];
  const auto cut_evenly = [&](int axis, Index wanted) {
    const ConvAxis& along = job.layer.axes[axis];
    const Index span = along.most_offset() - along.least_offset() + 1;
    const Index longest = std::max(wanted, (is_layer ? kStencilsInATile / 4 : kStencilsInATile) * span);
    // The last tile is computed whole, even beyond the output, so a few more tiles may cost less.
    const auto cost = [&](Index length) {
      return ceil_div(shape[axis], length) * (length * (is_layer ? kCopiesInALayer : 1) + span - 1);
    };
    Index best = std::min(longest, shape[axis]);
    for (Index length = best - 1; length > longest / 2; --length) {
      if (cost(length) < cost(best)) best = length;
    }
    return best;
  };
  const Index planes = cut_evenly(kZ, std::max<Index>(std::llround(std::sqrt(rows)), rows / shape[kY]));
  return {planes, cut_evenly(kY, rows / planes), shape[kX]};
}

// Where the output has too few cells for the ranks, some of them compute cells beyond it.
Index3 shape_for_ranks(const ConvJob& job) {
  const Index3 cells = job.layer.cells();
  if (job.settings.decomposition) return max_each(cells, *job.settings.decomposition);
  try {
    return Decomposition::least_halo(cells, {}, world::size()).shape();
  } catch (const ConfigError&) {
    return max_each(cells, {world::size(), 1, 1});
  }
}

const Problem& problem_on_grid(ConvJob& job, bool in_tiles) {
  Problem& problem = job.lowered.value().problem;
  if (problem.stencils.front().method == Method::direct)
    problem.grid.shape = in_tiles && world::size() == 1 ? choose_tile(job) : shape_for_ranks(job);
  return problem;
}

// The stretches of an axis of the input that its phases read. Round a periodic face there are two.
std::vector<std::array<Index, 2>> stretches_read(const std::vector<StridedRanges>& phases) {
  std::vector<std::array<Index, 2>> all;
  for (const StridedRanges& phase : phases) {
    for (const StridedRange& range : phase) {
      const Index last = range.from + (range.count - 1) * range.from_step;
      if (range.from != kZeroIndex)
        all.push_back({std::min(range.from, last), std::max(range.from, last) + 1});
    }
  }
  std::ranges::sort(all);
  std::vector<std::array<Index, 2>> joined;
  for (const auto& stretch : all) {
    if (joined.empty() || stretch[0] > joined.back()[1]) joined.push_back(stretch);
    joined.back()[1] = std::max(joined.back()[1], stretch[1]);
  }
  return joined;
}

// A transposed layer whose stride exceeds its kernel has phases that no tap reaches.
bool has_gaps(const ConvAxis& axis) { return axis.output_phases() < axis.output_phases_apart(); }

}  // namespace

ConvRun::ConvRun(ConvJob& job, bool in_tiles)
    : layer_(job.layer),
      lowered_(job.lowered.value()),
      instance_(problem_on_grid(job, in_tiles), nothing_, job.settings),
      executor_(instance_.allocate()) {
  log_gpus_of_ranks(instance_.gpu());
  executor_.initialize();
  world::agree([&] {
    if (tiles().size() > 1) zero_ = backend().allocate(1, Memory::device);
    if (std::ranges::none_of(layer_.axes, has_gaps)) return;
    gap_values_ = backend().allocate(layer_.outputs, Memory::pinned);
    std::ranges::transform(layer_.bias, gap_values_.get(), [](double bias) { return 0.0 + bias; });
  });
}

std::vector<Index3> ConvRun::tiles() const {
  const Index3& shape = lowered_.problem.grid.shape;
  std::vector<Index3> corners;
  for (Index z = 0; z < layer_.cells()[kZ]; z += shape[kZ]) {
    for (Index y = 0; y < layer_.cells()[kY]; y += shape[kY]) corners.push_back({z, y, 0});
  }
  return corners;
}

CellMap ConvRun::input_map() const {
  const std::array<Face, 2> faces{Face{layer_.boundary, nullptr, nullptr},
                                  Face{layer_.boundary, nullptr, nullptr}};
  const bool has_ghosts = lowered_.problem.fields[ConvProblem::kInput].has_given_ghosts;
  const Box block = executor_.block();
  CellMap map;
  for (const int axis : {kZ, kY, kX}) {
    const ConvAxis& along = layer_.axes[axis];
    const Index first = lowered_.first_input[axis];
    const Index begin = block.lo[axis] + (has_ghosts ? along.least_offset() - first : 0);
    const Index end = block.hi[axis] + (has_ghosts ? along.most_offset() - first : 0);
    for (Index phase = 0; phase < along.input_phases(); ++phase) {
      StridedRanges& ranges = map[axis].emplace_back();
      StridedRanges zeros;
      for (Index cell = begin; cell < end; ++cell) {
        const auto source =
            source_of(along.input_index(tile_[axis] + first + cell, phase), along.input(), faces);
        extend(source ? ranges : zeros, source.value_or(kZeroIndex), cell);
      }
      ranges.insert(ranges.end(), zeros.begin(), zeros.end());
    }
  }
  return map;
}

CellMap ConvRun::output_map() const {
  const Box block = executor_.block();
  CellMap map;
  for (const int axis : {kZ, kY, kX}) {
    const ConvAxis& along = layer_.axes[axis];
    for (Index phase = 0; phase < along.output_phases(); ++phase) {
      map[axis].push_back({{along.output_index(tile_[axis] + block.lo[axis], phase), block.lo[axis],
                            block.extent()[axis], along.output_phases_apart(), 1}});
    }
  }
  return map;
}

// A field starts as zeros, and all tiles have the same padding along x. So only an earlier tile's cells along
// z and y can be in the way.
void ConvRun::clear_padding(const CellMap& map) {
  Box padding{{kZeroIndex, kZeroIndex, 0}, layer_.input_shape()};
  for (const int axis : {kZ, kY}) {
    executor_.write(ConvProblem::kInput, map,
                    {zero_.get(), padding.with_range(axis, kZeroIndex, 0), {}, Location::device});
    padding.lo[axis] = 0;
  }
}

Box ConvRun::compute_tile(const Index3& tile, const std::function<void(const CellMap&)>& write_input) {
  tile_ = tile;
  world::agree([&] {
    let_watchers_look("the convolution");
    const CellMap map = input_map();
    if (zero_) clear_padding(map);
    write_input(map);
  });
  try {
    executor_.advance(1);
  } catch (const Diverged&) {
    throw AgreedError(ErrorKind::diverged, Position(),
                      "the input holds NaN or infinity, which an FFT would spread to every cell",
                      "replace the missing values first, or choose the method direct");
  }
  Box held = executor_.block().shifted(tile);
  for (const int axis : {kZ, kY, kX}) {
    const Index apart = layer_.axes[axis].output_phases_apart();
    held = held.with_range(axis, held.lo[axis] * apart, held.hi[axis] * apart);
  }
  return intersect(held, {{}, layer_.output_shape()});
}

void ConvRun::convolve(const ConstView& input, const View& output) {
  for (const Index3& tile : tiles()) {
    const Box held =
        compute_tile(tile, [&](const CellMap& map) { executor_.write(ConvProblem::kInput, map, input); });
    if (!held.empty()) fetch(output.part(held));
  }
  executor_.wait();
}

Box ConvRun::compute(const FileVolume& input) {
  return compute_tile({}, [&](const CellMap& map) {
    const auto write_piece = [&](const Box& piece, std::span<const double> values) {
      executor_.write(ConvProblem::kInput, map,
                      {values.data(), piece, interleaved_strides(piece, layer_.inputs)});
    };
    for (const auto& z : stretches_read(map[kZ])) {
      for (const auto& y : stretches_read(map[kY])) {
        for (const auto& x : stretches_read(map[kX]))
          input.scan({{z[0], y[0], x[0]}, {z[1], y[1], x[1]}}, kScannedDoubles / layer_.inputs, write_piece);
      }
    }
  });
}

void ConvRun::fetch(const View& output) {
  if (gap_values_) {
    const BoxCopy fill{
        gap_values_.get(), {1, 0, 0, 0}, output.data, output.strides, extent_of(output.box, layer_.outputs)};
    output.location == Location::host ? copy_on_host(fill) : backend().copy({&fill, 1}, Lane::compute);
  }
  executor_.read(ConvProblem::kOutput, output_map(), output);
}

}  // namespace fp64sim
