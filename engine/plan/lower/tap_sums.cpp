#include "engine/plan/lower/tap_sums.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/huge_pages.hpp"
#include "engine/ir/weights.hpp"
#include "engine/plan/layer.hpp"

namespace fp64sim {
namespace {

constexpr Index kMostUnrolledTaps = 64;

// A table is sparse if at most one weight in so many is not 0. A list's taps share no loads, and cost more.
constexpr Index kSparseShare = 4;
constexpr Index kLeastSparseTable = 2048;  // of a kernel that mixes channels

bool is_small(const Stencil& stencil) {
  return !stencil.mixes_channels && !stencil.weights.empty() &&
         non_zero_weights(stencil) <= kMostUnrolledTaps;
}

bool is_sparse(const Stencil& stencil) {
  const Index all = std::ssize(stencil.weights);
  return (!stencil.mixes_channels || all >= kLeastSparseTable) &&
         kSparseShare * non_zero_weights(stencil) <= all;
}

// The entries of a table that are not 0, in its order.
std::vector<TapList> non_zero_lists(const Stencil& stencil, const Table& table) {
  std::vector<std::vector<Index>> entries(table.outputs);
  for (Index i = 0; i < std::ssize(table.weights); ++i) {
    if (table.weights[i] != 0) entries[i % table.outputs].push_back(i / table.outputs);
  }
  std::vector<TapList> lists;
  for (int first = 0, end = 0; first < table.outputs; first = end) {
    while (end < table.outputs && entries[end] == entries[first]) ++end;
    TapList& list = lists.emplace_back(TapList{{}, first, end - first});
    if (entries[first].empty()) entries[first].push_back(0);
    for (const Index entry : entries[first]) {
      const auto [row, input, x] = cell_at(entry, {0, table.inputs, table.shape[kX]});
      list.taps.push_back(
          {static_cast<int>(input), stencil.offset({row / table.shape[kY], row % table.shape[kY], x})});
      const auto weights = table.weights.begin() + entry * table.outputs;
      list.weights.insert(list.weights.end(), weights + first, weights + end);
      if (table.argument) list.places.emplace_back(table.places[entry]).back() = first;
    }
  }
  return lists;
}

// Swaps the x and input axes, so that a loop over x walks along one input row.
std::shared_ptr<const Table> make_table(const Stencil& stencil, int line) {
  auto table =
      std::make_shared<Table>(Table{stencil.shape, stencil.dilation, stencil.inputs, stencil.outputs, {}});
  table->weights = reserved_doubles(stencil.weights.size());
  table->argument = stencil.argument;
  for (Index row = 0; row < stencil.shape[kZ] * stencil.shape[kY]; ++row) {
    for (int input = 0; input < stencil.inputs; ++input) {
      for (Index x = 0; x < stencil.shape[kX]; ++x) {
        const auto first = stencil.weights.begin() +
                           ((row * stencil.shape[kX] + x) * stencil.inputs + input) * stencil.outputs;
        table->weights.insert(table->weights.end(), first, first + stencil.outputs);
        if (!stencil.argument) continue;
        table->places.push_back(
            weight_place({row / stencil.shape[kY], row % stencil.shape[kY], x}, input + line, 0));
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
// An argument has no groups, and so the order of roundings that distinct weights would have.
TapSum::TapSum(const Stencil& stencil, int line)
    : first_offset_(stencil.offset({})), mixes_channels_(stencil.mixes_channels) {
  for (const TapList& list : stencil.lists) add(list, stencil);
  if (!lists_.empty()) return;
  if (!is_small(stencil)) {
    table_ = make_table(stencil, line);
    if (!is_sparse(stencil)) return;
    for (TapList& list : non_zero_lists(stencil, *std::exchange(table_, nullptr)))
      add(std::move(list), stencil);
    return;
  }
  if (stencil.argument && non_zero_weights(stencil) > 0) {
    add(non_zero_lists(stencil, *make_table(stencil, line)).front(), stencil, -0.0);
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

std::vector<Index3> TapSum::unrolled_offsets() const {
  std::vector<Index3> offsets;
  for (const Group& group : groups_) {
    for (const Tap& tap : group.taps) offsets.push_back(tap.offset);
  }
  return offsets;
}

Value TapSum::unrolled(Graph& graph, const std::function<Value(const Index3& offset)>& value_at) const {
  std::optional<Value> total;
  for (const Group& group : groups_) {
    std::optional<Value> sum;
    for (const Tap& tap : group.taps) {
      const Value value = value_at(tap.offset);
      sum = sum ? graph.plain(tap.subtracted ? Op::subtract : Op::add, *sum, value) : value;
    }
    const Value weight = graph.constant(group.weight);
    total = total ? graph.multiply_add(weight, *sum, *total) : graph.apply(Op::multiply, weight, *sum);
  }
  return total ? *total : graph.constant(0);
}

void TapSum::add(TapList list, const Stencil& stencil, double start) {
  const auto taps = static_cast<int>(list.taps.size());
  Table table{{1, 1, 1}, {1, 1, 1}, taps, list.outputs, std::move(list.weights), true, start};
  table.argument = stencil.argument;
  table.places = std::move(list.places);
  lists_.push_back({std::make_shared<const Table>(std::move(table)), std::move(list.taps)});
}

bool TapSum::needs_own_pass() const {
  return !lists_.empty() || (table_ && fp64sim::needs_own_pass(*table_));
}

std::vector<Value> TapSum::from_tables(Graph& graph, std::span<const Access> inputs) const {
  const auto moved = [](Access access, const Index3& by) {
    access.offset = access.offset + by;
    return access;
  };
  if (table_) {
    Convolution whole{table_, {}};
    for (const Access& input : inputs) whole.inputs.push_back(moved(input, first_offset_));
    return graph.convolve(whole);
  }
  std::vector<Value> outputs;
  for (const Listed& list : lists_) {
    Convolution part{list.table, {}};
    for (const auto& [input, offset] : list.taps) part.inputs.push_back(moved(inputs[input], offset));
    std::ranges::copy(graph.convolve(part), std::back_inserter(outputs));
  }
  return outputs;
}

std::vector<Value> TapSum::lower(Graph& graph, const std::vector<Access>& inputs) const {
  if (mixes_channels_) return from_tables(graph, inputs);
  std::vector<Value> outputs;
  outputs.reserve(inputs.size());
  for (const Access& input : inputs) {
    const auto load = [&](const Index3& offset) {
      return graph.load({input.buffer, input.channel, input.offset + offset});
    };
    outputs.push_back(is_unrolled() ? unrolled(graph, load) : from_tables(graph, {&input, 1}).front());
  }
  return outputs;
}

Value copied_by_table(Graph& graph, const Access& input) {
  const auto one = std::make_shared<const Table>(Table{{1, 1, 1}, {1, 1, 1}, 1, 1, {1.0}, true, -0.0});
  return graph.convolve({one, {input}}).front();
}

std::vector<TapSum> tap_sums(const Stencil& stencil) {
  if (stencil.method == Method::fft) return {};
  if (!stencil.factors || stencil.mixes_channels || (is_small(stencil) && !stencil.argument))
    return {TapSum(stencil)};
  std::vector<Stencil> lines;
  std::vector<int> axes;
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
    axes.push_back(axis);
    line.argument = stencil.argument;
    line.weights = weights;
    line.shape[axis] = stencil.shape[axis];
    line.dilation[axis] = stencil.dilation[axis];
    line.center[axis] = stencil.center[axis];
  }
  lines.front().center = lines.front().center + center;
  for (double& weight : lines.front().weights) weight *= scale;
  std::vector<TapSum> sums;
  for (std::size_t i = 0; i < lines.size(); ++i) sums.emplace_back(lines[i], axes[i]);
  return sums;
}

}  // namespace fp64sim
