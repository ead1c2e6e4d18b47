#include "library/conv/conv_run.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "engine/core/waiting.hpp"
#include "engine/parallel/world.hpp"
#include "library/conv/conv_maps.hpp"
#include "library/conv/conv_tile.hpp"

namespace fp64sim {
namespace {

ConvTiling tiling_of(const ConvJob& job, const Decomposition& blocks,
                     const std::optional<ConvTiling>& given) {
  if (given) return *given;
  if (job.lowered.value().is_by_fft() && world::size() > 1) return {job.layer.cells()};
  ConvTiling tiling{choose_tile(job, blocks.block(0).extent())};
  if (world::size() > 1) world::all_reduce(tiling.tile, world::Combine::min);  // only some may have a GPU
  return tiling;
}

// The grid of the direct method is a tile for each rank.
Instance instance_for(ConvJob& job, const Decomposition& blocks, const Index3& tile,
                      const Recording& nothing) {
  ConvProblem& lowered = job.lowered.value();
  RunSettings settings = job.settings;
  const Index3& split = blocks.split();
  lowered.set_tile({tile[kZ] * split[kZ], tile[kY] * split[kY], tile[kX] * split[kX]});
  if (!lowered.is_by_fft()) settings.decomposition = split;
  return {lowered.problem, nothing, settings};
}

// A transposed layer whose stride exceeds its kernel has phases that no tap reaches.
bool has_gaps(const ConvAxis& axis) { return axis.output_phases() < axis.output_phases_apart(); }

}  // namespace

// An FFT's ranks are one block here.
Decomposition blocks_of(const ConvJob& job) {
  const Index3 cells = job.layer.cells();
  if (job.lowered.value().is_by_fft()) return {cells, {1, 1, 1}, 1};
  std::optional<Decomposition> blocks;
  world::agree([&] {
    if (const auto& split = job.settings.decomposition) {
      blocks.emplace(max_each(cells, *split), *split, world::size());
      return;
    }
    Index3 overlap{};
    for (const int axis : {kZ, kY, kX}) overlap[axis] = job.layer.axes[axis].span();
    try {
      blocks = Decomposition::least_halo(cells, overlap, world::size());
    } catch (const ConfigError&) {
      blocks.emplace(max_each(cells, {world::size(), 1, 1}), Index3{world::size(), 1, 1}, world::size());
    }
  });
  return blocks.value();
}

ConvRun::ConvRun(ConvJob& job, const std::optional<ConvTiling>& tiling)
    : layer_(job.layer),
      lowered_(job.lowered.value()),
      blocks_(blocks_of(job)),
      tiling_(tiling_of(job, blocks_, tiling)),
      instance_(instance_for(job, blocks_, tiling_.tile, nothing_)),
      executor_(instance_.allocate()) {
  for (const int axis : {kZ, kY, kX})
    counts_[axis] = ceil_div(blocks_.block(0).extent()[axis], tiling_.tile[axis]);
  log_gpus_of_ranks(instance_.gpu());
  executor_.initialize();
  world::agree([&] {
    if (tiles() > 1) zero_ = backend().allocate(1, Memory::device);
    if (std::ranges::none_of(layer_.axes, has_gaps)) return;
    gap_values_ = backend().allocate(layer_.outputs, Memory::pinned);
  });
  set_bias(layer_.bias.data(), 1);
  if (world::size() == 1 && tiles() > 1) in_place_ = InPlaceFilter::of(layer_, lowered_, instance_);
}

void ConvRun::set_bias(const double* values, Index stride) {
  for (int output = 0; output < layer_.outputs; ++output) {
    executor_.set_scalar(output, values[output * stride]);
    if (gap_values_) gap_values_.get()[output] = 0.0 + values[output * stride];
  }
}

Index3 ConvRun::origin_of(Index tile) const {
  Index3 origin = lowered_.is_by_fft() ? Index3{} : blocks_.block(world::rank()).lo - executor_.block().lo;
  const auto step_along = [&](int axis) {
    origin[axis] += tile % counts_[axis] * tiling_.tile[axis];
    tile /= counts_[axis];
  };
  step_along(tiling_.walk);
  for (const int axis : {kX, kY, kZ}) {
    if (axis != tiling_.walk) step_along(axis);
  }
  return origin;
}

Box ConvRun::own_cells(Index tile) const {
  const Index3 origin = origin_of(tile);
  const Box wanted = lowered_.is_by_fft() ? Box{origin, origin + tiling_.tile} : blocks_.block(world::rank());
  return intersect(intersect(wanted, {{}, layer_.cells()}).shifted(Index3{} - origin), executor_.block());
}

// Every cell of an FFT's input changes the rounding of all others, so none is left as the last tile had it.
Box ConvRun::fed_cells(Index tile) const {
  if (lowered_.is_by_fft()) return executor_.block();
  Box cells = own_cells(tile);
  if (cells.empty()) return {};
  for (const int axis : {kZ, kY, kX}) {
    cells.lo[axis] += layer_.axes[axis].least_offset() - lowered_.first_input[axis];
    cells.hi[axis] += layer_.axes[axis].most_offset() - lowered_.first_input[axis];
  }
  return cells;
}

Box ConvRun::input_cells(Index tile) const {
  Box cells = fed_cells(tile).shifted(origin_of(tile) + lowered_.first_input);
  if (cells.empty()) return {};
  for (const int axis : {kZ, kY, kX}) {
    const ConvAxis& along = layer_.axes[axis];
    cells.lo[axis] = along.input_index(cells.lo[axis], 0);
    cells.hi[axis] = along.input_index(cells.hi[axis] - 1, along.input_phases() - 1) + 1;
  }
  return cells;
}

Box ConvRun::output_cells(Index tile) const {
  Box cells = own_cells(tile).shifted(origin_of(tile));
  if (cells.empty()) return {};
  for (const int axis : {kZ, kY, kX}) {
    const Index apart = layer_.axes[axis].output_phases_apart();
    cells = cells.with_range(axis, cells.lo[axis] * apart, cells.hi[axis] * apart);
  }
  return intersect(cells, {{}, layer_.output_shape()});
}

void ConvRun::compute(Index tile, const std::function<void(const Take&)>& feed) {
  origin_ = origin_of(tile);
  world::agree([&] {
    let_watchers_look("the convolution");
    const CellMap map = map_to_input(layer_, fed_cells(tile), origin_ + lowered_.first_input);
    if (zero_) clear_padding(layer_, map, counts_, zero_.get(), executor_);
    feed([&](const ConstView& input) { executor_.write(ConvProblem::kInput, map, input); });
  });
  try {
    executor_.advance(1);
  } catch (const Diverged&) {
    throw AgreedError(ErrorKind::diverged, Position(),
                      "the input or the weights hold NaN or infinity, or overflow to it, which an FFT would "
                      "spread to other cells",
                      "replace the missing values first, or choose the method direct");
  }
}

void ConvRun::convolve(const ConstView& input, const View& output) {
  for (Index tile = 0; tile < tiles(); ++tile) {
    const Box cells = output_cells(tile);
    if (in_place_ && in_place_->run(input, input_cells(tile), output.part(cells))) {
      let_watchers_look("the convolution");
      continue;
    }
    compute(tile, [&](const Take& take) { take(input); });
    if (!cells.empty()) fetch(output.part(cells));
  }
  executor_.wait();
}

void ConvRun::fetch(const View& output) {
  if (gap_values_) {
    const BoxCopy fill{
        gap_values_.get(), {1, 0, 0, 0}, output.data, output.strides, extent_of(output.box, layer_.outputs)};
    output.location == Location::host ? copy_on_host(fill) : backend().copy({&fill, 1}, Lane::compute);
  }
  executor_.read(ConvProblem::kOutput, map_to_output(layer_, executor_.block(), origin_), output);
}

}  // namespace fp64sim
