#include "engine/plan/tap_sums.hpp"

#include <algorithm>
#include <cmath>

namespace fp64sim {
namespace {

constexpr Index kMostUnrolledTaps = 64;

bool is_small(const Stencil& stencil) {
  const auto zeros = std::count(stencil.weights.begin(), stencil.weights.end(), 0.0);
  return !stencil.mixes_channels && std::ssize(stencil.weights) - zeros <= kMostUnrolledTaps;
}

// Swaps the x and input axes, so that a loop over x walks along one input row.
std::shared_ptr<const Table> make_table(const Stencil& stencil) {
  auto table =
      std::make_shared<Table>(Table{stencil.shape, stencil.dilation, stencil.inputs, stencil.outputs, {}});
  for (Index row = 0; row < stencil.shape[kZ] * stencil.shape[kY]; ++row) {
    for (int input = 0; input < stencil.inputs; ++input) {
      for (Index x = 0; x < stencil.shape[kX]; ++x) {
        const auto first = stencil.weights.begin() +
                           ((row * stencil.shape[kX] + x) * stencil.inputs + input) * stencil.outputs;
        table->weights.insert(table->weights.end(), first, first + stencil.outputs);
      }
    }
  }
  return table;
}

std::vector<std::pair<Index3, double>> non_zero_taps(const Stencil& stencil) {
  std::vector<std::pair<Index3, double>> taps;
  const Index3& n = stencil.shape;
  for (Index i = 0; i < product(n); ++i) {
    if (stencil.weights[i] != 0) taps.emplace_back(stencil.offset(cell_at(i, n)), stencil.weights[i]);
  }
  return taps;
}

}  // namespace

// Taps of equal weight are added before they are multiplied. A streaming kernel finishes one plane before it
// sees the next, so a group stays within a plane; only a star keeps its whole column in registers.
TapSum::TapSum(const Stencil& stencil)
    : first_offset_(stencil.offset({})), mixes_channels_(stencil.mixes_channels) {
  if (!is_small(stencil)) {
    table_ = make_table(stencil);
    return;
  }
  const auto taps = non_zero_taps(stencil);
  const bool is_star = std::all_of(taps.begin(), taps.end(), [](const auto& tap) {
    return std::count(tap.first.begin(), tap.first.end(), 0) >= 2;
  });
  for (const auto& tap : taps) {
    const auto group = std::find_if(groups_.begin(), groups_.end(), [&](const Group& each) {
      return std::abs(each.weight) == std::abs(tap.second) &&
             (is_star || each.taps[0].offset[kZ] == tap.first[kZ]);
    });
    if (group == groups_.end()) {
      groups_.push_back({tap.second, {{tap.first, false}}});
    } else {
      group->taps.push_back({tap.first, group->weight != tap.second});
    }
  }
}

Value TapSum::unrolled(Graph& graph, const Access& input) const {
  std::optional<Value> total;
  for (const Group& group : groups_) {
    std::optional<Value> sum;
    for (const Tap& tap : group.taps) {
      const Value value = graph.load({input.buffer, input.channel, input.offset + tap.offset});
      sum = sum ? graph.plain(tap.subtracted ? Op::subtract : Op::add, *sum, value) : value;
    }
    const Value weight = graph.constant(group.weight);
    total = total ? graph.multiply_add(weight, *sum, *total) : graph.apply(Op::multiply, weight, *sum);
  }
  return total ? *total : graph.constant(0);
}

std::vector<Value> TapSum::lower(Graph& graph, const std::vector<Access>& inputs) const {
  std::vector<Access> corners = inputs;
  for (Access& corner : corners) corner.offset = corner.offset + first_offset_;
  if (mixes_channels_) return graph.convolve({table_, corners});
  std::vector<Value> outputs;
  outputs.reserve(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    outputs.push_back(table_ ? graph.convolve({table_, {corners[i]}}).front() : unrolled(graph, inputs[i]));
  }
  return outputs;
}

std::vector<TapSum> tap_sums(const Stencil& stencil) {
  if (!stencil.factors || stencil.mixes_channels || is_small(stencil)) return {TapSum(stencil)};
  std::vector<Stencil> lines;
  double scale = 1;  // an axis of one tap needs no pass: the first line takes its weight and its offset
  Index3 center{};
  for (const int axis : {kX, kY, kZ}) {
    const std::vector<double>& weights = (*stencil.factors)[axis];
    if (weights.size() == 1) {
      scale *= weights[0];
      center[axis] = stencil.center[axis];
      continue;
    }
    Stencil& line = lines.emplace_back();
    line.weights = weights;
    line.shape[axis] = stencil.shape[axis];
    line.dilation[axis] = stencil.dilation[axis];
    line.center[axis] = stencil.center[axis];
  }
  lines.front().center = lines.front().center + center;
  for (double& weight : lines.front().weights) weight *= scale;
  return {lines.begin(), lines.end()};
}

}  // namespace fp64sim
