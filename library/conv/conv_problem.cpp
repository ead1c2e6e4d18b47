#include "library/conv/conv_problem.hpp"

#include <algorithm>

#include "engine/core/huge_pages.hpp"
#include "engine/ir/algebra.hpp"
#include "engine/plan/fft_convolution.hpp"

namespace fp64sim {
namespace {

using Phases = Index (ConvAxis::*)() const;

Index3 phases_of(const ConvLayer& layer, Phases count) {
  return {(layer.axes[kZ].*count)(), (layer.axes[kY].*count)(), (layer.axes[kX].*count)()};
}

// The taps keep the order of a table's: z, y, input, x. Weights that are already in that order are taken
// away.
TapList list_of(const ConvLayer& layer, Stencil& weights, const std::array<std::vector<Index>, 3>& taps,
                int group) {
  const int inputs = layer.inputs / layer.groups, outputs = layer.outputs / layer.groups;
  const Index3 phases = phases_of(layer, &ConvAxis::input_phases);
  const int shared = weights.mixes_channels ? group : 0;
  TapList list{{}, 0, outputs};
  const bool is_in_order = layer.inputs == 1 && !layer.is_transposed;
  list.weights =
      is_in_order ? std::move(weights.weights)
                  : reserved_doubles(taps[kZ].size() * taps[kY].size() * taps[kX].size() * inputs * outputs);
  const auto add = [&](const Index3& tap, int input) {
    Index phase = 0;
    Index3 offset{};
    for (const int axis : {kZ, kY, kX}) {
      const ConvAxis::PhaseOffset& along = layer.axes[axis].taps()[tap[axis]];
      phase = phase * phases[axis] + (layer.is_transposed ? 0 : along.phase);
      offset[axis] = along.offset;
    }
    list.taps.push_back({static_cast<int>(phase * layer.inputs) + group * inputs + input, offset});
    const ChannelPair pair =
        layer.is_transposed ? ChannelPair{shared * inputs + input, 0} : ChannelPair{input, shared * outputs};
    list.places.push_back(weight_place(tap, pair.input, pair.output));
    if (is_in_order) return;
    const auto first = weights.weights.begin() + weights.place_of(tap, pair);
    list.weights.insert(list.weights.end(), first, first + outputs);
  };
  for (const Index z : taps[kZ]) {
    for (const Index y : taps[kY]) {
      for (int input = 0; input < inputs; ++input) {
        for (const Index x : taps[kX]) add({z, y, x}, input);
      }
    }
  }
  return list;
}

Stencil in_phases(const ConvLayer& layer, Stencil weights) {
  const Index3 phases = phases_of(layer, &ConvAxis::output_phases);
  Stencil stencil;
  stencil.mixes_channels = true;
  stencil.inputs = static_cast<int>(product(phases_of(layer, &ConvAxis::input_phases))) * layer.inputs;
  stencil.outputs = static_cast<int>(product(phases)) * layer.outputs;
  std::array<std::vector<std::vector<Index>>, 3> taps;  // by axis and the output's phase
  for (const int axis : {kZ, kY, kX}) {
    const ConvAxis& along = layer.axes[axis];
    stencil.shape[axis] = along.most_offset() - along.least_offset() + 1;
    taps[axis].resize(phases[axis]);
    for (Index tap = 0; tap < std::ssize(along.taps()); ++tap)
      taps[axis][layer.is_transposed ? along.taps()[tap].phase : 0].push_back(tap);
  }
  for (int number = 0; number < product(phases) * layer.groups; ++number) {
    const auto [z, y, x] = cell_at(number / layer.groups, phases);
    TapList& list = stencil.lists.emplace_back(
        list_of(layer, weights, {taps[kZ][z], taps[kY][y], taps[kX][x]}, number % layer.groups));
    list.first_output = number * list.outputs;
  }
  return stencil;
}

// Moves the input under the stencil, so that the grid's first cell holds the coarse cell `first`.
void move_input(ConvProblem& conv, const Index3& first) {
  Stencil& stencil = conv.problem.stencils.front();
  const Index3 by = first - conv.first_input;
  stencil.center = stencil.center + by;
  for (TapList& list : stencil.lists) {
    for (TapList::Tap& tap : list.taps) tap.offset = tap.offset - by;
  }
  conv.first_input = first;
}

}  // namespace

std::optional<Index> ConvLayer::source_of(int axis, Index index) const {
  const Face face{boundary, nullptr, nullptr};
  return fp64sim::source_of(index, axes[axis].input(), {face, face});
}

ConvProblem::ConvProblem(const ConvLayer& layer, Stencil weights) {
  const auto has_stride = [](const ConvAxis& axis) {
    return axis.input_phases_apart() * axis.output_phases_apart() > 1;
  };
  const bool is_plain =
      (layer.groups == 1 || !weights.mixes_channels) && std::ranges::none_of(layer.axes, has_stride);
  Stencil& stencil =
      problem.stencils.emplace_back(is_plain ? std::move(weights) : in_phases(layer, std::move(weights)));
  stencil.argument = std::make_shared<WeightArgument>();
  Index3 middle{};
  for (const int axis : {kZ, kY, kX}) {
    const ConvAxis& along = layer.axes[axis];
    stencil.center[axis] = -along.least_offset();
    middle[axis] = along.least_offset() + (along.most_offset() - along.least_offset()) / 2;
  }
  move_input(*this, middle);

  problem.grid.shape = layer.cells();
  problem.time.steps = 1;
  problem.fields.resize(2);
  problem.fields[kInput].channels = stencil.mixes_channels ? stencil.inputs : layer.inputs;
  problem.fields[kInput].has_given_ghosts = true;
  problem.fields[kOutput].channels = stencil.mixes_channels ? stencil.outputs : layer.outputs;

  // As scalars, no values of the bias need another kernel.
  for (const double value : layer.bias) problem.scalars.push_back({"", value, Scalar::Kind::temporary});
  for (int channel = 0; channel < problem.fields[kOutput].channels; ++channel)
    stencil.bias_scalars.push_back(channel % layer.outputs);

  term::FieldRead read{kInput, 0, {}, 0};
  for (int channel = 0; channel < problem.fields[kInput].channels; ++channel)
    read.reads.push_back({channel, {}});
  const auto value = algebra::make_term(std::move(read), {}, problem.fields[kOutput].channels);
  problem.step.push_back(Update{{{kOutput, value}}});
}

// An FFT's grid also holds the cells that a block reads beyond its results.
void ConvProblem::set_tile(const Index3& cells) {
  for (const int axis : {kZ, kY, kX}) {
    if (!is_by_fft() || (tile_unit[axis] == 1 && stencil().shape[axis] == 1)) {
      problem.grid.shape[axis] = cells[axis];
    } else if (const Index step = stencil().fft_block[axis]; step > 0) {
      problem.grid.shape[axis] =
          round_up(cells[axis], step) + (stencil().shape[axis] - 1) * stencil().dilation[axis];
    }
  }
}

// An FFT reads no ghosts, so the grid has to hold all of the input that is read. Only an axis that is not cut
// can leave out its padding with zeros.
void ConvProblem::use_fft(const ConvLayer& layer, const Index3& blocks) {
  Field& input = problem.fields[kInput];
  Index3 first{};
  for (const int axis : {kZ, kY, kX}) {
    const ConvAxis& along = layer.axes[axis];
    first[axis] = along.least_offset();
    Index end = along.cells() + along.most_offset();
    if (layer.boundary == Rule::zero && along.span() > 1 && blocks[axis] == 0) {
      first[axis] = std::max(first[axis], along.cells_with_input()[0]);
      end = std::min(end, along.cells_with_input()[1]);
      input.faces[axis][0].rule = input.faces[axis][1].rule = Rule::zero;
    }
    problem.grid.shape[axis] = std::max(along.cells(), end - first[axis]);
    // Weights of one cell are transformed along x.
    const bool is_transformed = along.span() > 1 || (axis == kX && product(stencil().shape) == 1);
    if (is_transformed) tile_unit[axis] = blocks[axis] > 0 ? blocks[axis] : along.cells();
  }
  move_input(*this, first);
  input.has_given_ghosts = false;
  problem.stencils.front().method = Method::fft;
  problem.stencils.front().fft_block = blocks;
  set_tile(layer.cells());
}

}  // namespace fp64sim
