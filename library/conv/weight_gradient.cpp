#include "library/conv/weight_gradient.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/backend/box_copy.hpp"
#include "engine/core/waiting.hpp"
#include "engine/parallel/world.hpp"
#include "library/arrays.hpp"
#include "library/conv/conv_maps.hpp"

namespace fp64sim {
namespace {

constexpr Index kGradientTileDoubles = Index{1} << 20, kGradientTileCells = 8192, kGradientTileRow = 256;

// Cuts the axis that is longest for its stencil, and the rows last.
Index3 count_gradient_tiles(const ConvLayer& layer, Index channels) {
  const Index most = std::max(kGradientTileDoubles / channels, kGradientTileCells);
  Index3 counts{1, 1, 1}, tile = layer.cells();
  const auto room = [&](int axis) {
    return tile[axis] /
           (axis == kX ? std::max(kGradientTileRow / 4, layer.axes[axis].span()) : layer.axes[axis].span());
  };
  while (product(tile) > most) {
    const int axis = std::max({kZ, kY, kX}, [&](int a, int b) { return room(a) < room(b); });
    if (room(axis) < 4) break;
    counts[axis] = ceil_div(layer.cells()[axis], tile[axis] - ceil_div(tile[axis], 16));
    tile[axis] = ceil_div(layer.cells()[axis], counts[axis]);
  }
  return counts;
}

bool has_a_block_for_each_rank(const Index3& shape) try {
  Decomposition::least_halo(shape, {}, world::size());
  return true;
} catch (const ConfigError&) {
  return false;
}

ConstView item_of(const ArrayView& array, const PlacedArray& placed, Index item, const Index3& shape) {
  const Extents strides = strides_of(array);
  const auto stride = [&](int axis) { return axis == PlacedArray::kAbsent ? 0 : strides[axis]; };
  const auto [z, y, x] = placed.space;
  return {array.data + item * stride(placed.batch),
          {{}, shape},
          {stride(placed.channels), stride(z), stride(y), stride(x)},
          array.gpu ? Location::device : Location::host};
}

}  // namespace

WeightGradient::WeightGradient(ConvJob&& job) : job_(std::move(job)) {
  ConvProblem& lowered = job_.lowered.value();
  Problem& problem = lowered.problem;
  find_rows();
  tiles_ = count_gradient_tiles(job_.layer, problem.fields[ConvProblem::kInput].channels +
                                                problem.fields[ConvProblem::kOutput].channels);
  Index3 tile = job_.layer.cells();
  for (const int axis : {kZ, kY, kX}) tile[axis] = ceil_div(tile[axis], tiles_[axis]);
  lowered.set_tile(tile);
  const TermPtr applied = std::get<Update>(problem.step.front()).assignments.front().value;
  problem.step = {Correlation{0, applied, ConvProblem::kOutput}};

  RunSettings settings = job_.settings;
  if (settings.decomposition && max_each(*settings.decomposition, tile) != tile)
    settings.decomposition.reset();
  is_alone_ = !has_a_block_for_each_rank(tile);
  const world::Scope ranks(is_alone_ ? alone() : world::transport());
  instance_.emplace(problem, nothing_, settings);
}

void WeightGradient::find_rows() {
  const Stencil& stencil = job_.lowered.value().stencil();
  row_length_ = stencil.lists.empty() ? stencil.outputs : stencil.lists.front().outputs;
  const auto add = [&](const std::vector<double>& numbers) {
    if (row_length_ > 1) outputs_apart_ = static_cast<Index>(numbers[1] - numbers[0]);
    for (Index i = 0; i < std::ssize(numbers); i += row_length_)
      rows_.push_back({std::ssize(rows_) * row_length_, static_cast<Index>(numbers[i])});
  };
  if (stencil.lists.empty()) add(stencil.weights);
  for (const TapList& list : stencil.lists) add(list.weights);
  std::ranges::stable_sort(rows_, {}, &Row::first_weight);
}

// The last tile along an axis overlaps the one before, where its cotangent is 0. Were it to reach beyond the
// result instead, those zeros would carry a NaN of the input to weights that never meet it.
void WeightGradient::add_tile(const Index3& tile, const ConstView& input, const ConstView& cotangent) {
  const ConvLayer& layer = job_.layer;
  const ConvProblem& lowered = job_.lowered.value();
  const Index3& shape = lowered.problem.grid.shape;
  Executor& executor = instance_->executor();
  const Box block = executor.block();
  Box fed = block, fresh = block;
  Index3 first{};
  bool is_last = false;
  for (const int axis : {kZ, kY, kX}) {
    first[axis] = std::min(tile[axis] * shape[axis], layer.cells()[axis] - shape[axis]);
    fresh.lo[axis] = std::max(block.lo[axis], tile[axis] * shape[axis] - first[axis]);
    fed.lo[axis] += layer.axes[axis].least_offset() - lowered.first_input[axis];
    fed.hi[axis] += layer.axes[axis].most_offset() - lowered.first_input[axis];
    is_last |= tiles_[axis] > 1 && tile[axis] == tiles_[axis] - 1;
  }
  world::agree([&] {
    let_watchers_look("the convolution");
    const CellMap map = map_to_input(layer, fed, first + lowered.first_input);
    clear_padding(layer, map, tiles_, zero_.get(), executor);
    executor.write(ConvProblem::kInput, map, input);
    if (is_last) executor.write(ConvProblem::kOutput, 0, ConstView{zero_.get(), block, {}, Location::device});
    if (!fresh.empty()) executor.write(ConvProblem::kOutput, map_to_output(layer, fresh, first), cotangent);
  });
  executor.advance(1);
}

NdArray WeightGradient::compute(const ArrayView& input, const ArrayView& cotangent,
                                const Extents& weights_shape) {
  const world::Scope ranks(is_alone_ ? alone() : world::transport());
  if (zero_) {
    instance_->executor().clear_weight_sums();
  } else {
    instance_->allocate();
    world::agree([&] { zero_ = instance_->backend().allocate(1, Memory::device); });
  }
  for (Index item = 0; item < job_.items(); ++item) {
    const ConstView x = item_of(input, job_.input, item, job_.layer.input_shape());
    const ConstView dy = item_of(cotangent, job_.input, item, job_.layer.output_shape());
    for (Index tile = 0; tile < product(tiles_); ++tile) add_tile(cell_at(tile, tiles_), x, dy);
  }
  NdArray gradient(weights_shape);
  put_in_place(instance_->executor().weight_sums(0), gradient);
  return gradient;
}

// A block of rows at a time goes through a small buffer, so that both sides are taken in long runs.
void WeightGradient::put_in_place(const std::vector<double>& sums, const NdArray& gradient) const {
  double* weights = gradient.values().data();
  if (sums.size() >
      gradient.values().size()) {  // with strides, each channel has its own copy of shared weights
    std::ranges::fill(gradient.values(), 0.0);
    for (const Row& row : rows_) weights[row.first_weight] += sums[row.first_sum];
    return;
  }
  constexpr Index kRows = 54, kOutputs = 64, kApart = kOutputs + 8;
#pragma omp parallel for schedule(static) if (std::ssize(sums) > kDoublesWorthThreads)
  for (Index first_row = 0; first_row < std::ssize(rows_); first_row += kRows) {
    const Row* rows = &rows_[first_row];
    const Index count = std::min(kRows, std::ssize(rows_) - first_row);
    if (outputs_apart_ <= 1) {
      for (Index i = 0; i < count; ++i)
        std::copy_n(&sums[rows[i].first_sum], row_length_, weights + rows[i].first_weight);
      continue;
    }
    std::array<double, kRows * kApart> block;
    for (Index first = 0; first < row_length_; first += kOutputs) {
      const Index outputs = std::min(kOutputs, row_length_ - first);
      for (Index i = 0; i < count; ++i)
        std::copy_n(&sums[rows[i].first_sum + first], outputs, &block[i * kApart]);
      for (Index output = 0; output < outputs; ++output) {
        double* to = weights + (first + output) * outputs_apart_;
#pragma GCC unroll 6
        for (Index i = 0; i < count; ++i) to[rows[i].first_weight] = block[i * kApart + output];
      }
    }
  }
}

}  // namespace fp64sim
