#include "kernels/codegen/pieces.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

namespace fp64sim {
namespace {

using Kind = Instruction::Kind;

// Beyond these, compiling the whole takes longer than its shared loads can save.
constexpr std::size_t kMostInstructions = 400, kMostStores = 32, kMostAccumulations = 8;
constexpr Index kMostUniforms = 256;
constexpr Index kWorkOfATranscendental = 40;
constexpr Index kMostWorkRepeated = 16;  // for a value that several pieces need

// Union-find. A group is named by its least member.
class Groups {
 public:
  explicit Groups(std::size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

  int of(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void join(int a, int b) { parents_[std::max(of(a), of(b))] = std::min(of(a), of(b)); }

 private:
  std::vector<int> parents_;
};

// A store, an accumulation, or one value of an accumulation that has many. A total is the same in any order.
struct Output {
  int number;
  std::span<const Value> values;
};

std::vector<Output> outputs_of(const Pass& pass) {
  std::vector<Output> outputs;
  for (int number = 0; number < std::ssize(pass.stores); ++number)
    outputs.push_back({number, {&pass.stores[number].value, 1}});
  for (int number = 0; number < std::ssize(pass.accumulations); ++number) {
    const std::span values = pass.accumulations[number].values;
    const std::size_t at_once = values.size() > kMostStores ? 1 : values.size();
    for (std::size_t first = 0; first < values.size(); first += at_once)
      outputs.push_back({number, values.subspan(first, at_once)});
  }
  return outputs;
}

// Goes from these outputs to what they are computed from, for as long as `visit` says so.
template <class Visit>
void walk_back(const Pass& pass, std::span<const Output> outputs, Visit visit) {
  std::vector<Value> pending;
  for (const Output& output : outputs) std::ranges::copy(output.values, std::back_inserter(pending));
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (visit(value)) std::ranges::copy(operands_of(pass.code[value]), std::back_inserter(pending));
  }
}

// For each value, whether it takes little work from the loads on.
std::vector<bool> find_cheap_values(const Pass& pass) {
  std::vector<Index> work;
  std::vector<bool> is_cheap;
  for (const Instruction& each : pass.code) {
    Index sum = each.kind == Kind::convolved ? kMostWorkRepeated + 1 : work_of(each);
    for (const Value operand : operands_of(each)) sum += work[operand];
    work.push_back(std::min(sum, kMostWorkRepeated + 1));
    is_cheap.push_back(sum <= kMostWorkRepeated);
  }
  return is_cheap;
}

// Outputs stay together if they share much arithmetic, or one overwrites what the other reads. In a small
// pass they do so too if they share any, or read the same channel.
std::map<int, std::vector<int>> group_outputs(const Pass& pass, std::span<const Output> all) {
  const auto outputs = static_cast<int>(all.size());
  const bool is_small = pass.code.size() <= kMostInstructions &&
                        all.size() <= (pass.accumulations.empty() ? kMostStores : kMostAccumulations);
  const std::vector<bool> is_cheap = find_cheap_values(pass);
  Groups groups(outputs);
  std::map<std::pair<int, int>, int> channel_users;  // by buffer and channel; the first of each
  for (int output = 0; output < std::ssize(pass.stores); ++output)
    channel_users[{pass.stores[output].buffer, pass.stores[output].channel}] = output;
  std::map<int, int> value_users;
  std::map<int, int> convolution_users;

  for (int output = 0; output < outputs; ++output) {
    const auto share = [&](auto& users, const auto& what) {
      const auto [entry, is_new] = users.try_emplace(what, output);
      groups.join(entry->second, output);
      return is_new;
    };
    const auto read = [&](const Access& access) {
      const std::pair channel(access.buffer, access.channel);
      if (is_small || channel_users.contains(channel)) share(channel_users, channel);
    };
    walk_back(pass, all.subspan(output, 1), [&](Value value) {
      const Instruction& each = pass.code[value];
      if (each.kind == Kind::load) read(each.access);
      if (each.kind == Kind::convolved && share(convolution_users, each.index))
        std::ranges::for_each(pass.convolutions[each.index].inputs, read);
      return each.kind == Kind::apply && ((!is_small && is_cheap[value]) || share(value_users, value));
    });
    if (is_small && pass.wall) groups.join(0, output);  // it has too few cells to pay for more calls
  }
  std::map<int, std::vector<int>> members;
  for (int output = 0; output < outputs; ++output) members[groups.of(output)].push_back(output);
  return members;
}

// Whether the table's chain of FMAs has the same order when its axes are permuted like the grid's.
bool can_turn(const Table& table, const StorageOrder& order) {
  int last = -1;
  for (const int axis : order) {
    if (table.shape[axis] > 1 && std::exchange(last, axis) > axis) return false;
  }
  return table.inputs == 1;
}

class PieceBuilder {
 public:
  PieceBuilder(const Pass& whole, const StorageOrder& order) : whole_(whole), order_(order) {}

  Piece build(std::span<const Output> outputs) {
    for (; pass_.derived_uniforms < whole_.derived_uniforms; ++pass_.derived_uniforms)
      piece_.uniforms.push_back({pass_.derived_uniforms});
    walk_back(whole_, outputs, [&](Value value) { return renamed_.try_emplace(value).second; });
    for (auto& [value, name] : renamed_) {
      name = static_cast<Value>(pass_.code.size());
      pass_.code.push_back(translated(whole_.code[value]));
    }
    for (const Output& output : outputs) add_output(output);
    if (whole_.wall) pass_.wall = {inverse(order_)[whole_.wall->axis], whole_.wall->fold};
    if (whole_.kept_axis) pass_.kept_axis = inverse(order_)[*whole_.kept_axis];
    pass_.has_own_layout = whole_.has_own_layout;
    pass_.buffers = static_cast<int>(piece_.buffers.size());
    pass_.uniforms = static_cast<int>(piece_.uniforms.size());
    count_channels_from_first();
    turn_tables();
    return std::move(piece_);
  }

 private:
  Access translated(const Access& access) {
    std::vector<Piece::Channel>& buffers = piece_.buffers;
    auto found = std::ranges::find(buffers, access.buffer, &Piece::Channel::buffer);
    if (found == buffers.end()) found = buffers.insert(found, {access.buffer, access.channel});
    found->channel = std::min(found->channel, access.channel);
    return {static_cast<int>(found - buffers.begin()), access.channel, permuted(access.offset, order_)};
  }

  Instruction uniform(const Piece::Number& number) {
    piece_.uniforms.push_back(number);
    return {.kind = Kind::uniform, .index = static_cast<int>(piece_.uniforms.size()) - 1};
  }

  Instruction translated(Instruction each) {
    // The plan leaves numbers in the code of a pass that has very many, and there they make like pieces
    // differ.
    const auto number = std::bit_cast<double>(each.bits);
    if (each.kind == Kind::constant && number != 0 && std::abs(number) != 1 &&
        std::ssize(piece_.uniforms) < kMostUniforms)
      return uniform({std::nullopt, number});
    if (each.kind == Kind::uniform && each.index >= whole_.derived_uniforms) return uniform({each.index});
    if (each.kind == Kind::load) each.access = translated(each.access);
    if (each.is_index()) each.index = inverse(order_)[each.index];
    if (each.kind == Kind::convolved) {
      const auto [entry, is_new] = convolutions_.try_emplace(each.index, pass_.convolutions.size());
      if (is_new) {
        for (Access& input : pass_.convolutions.emplace_back(whole_.convolutions[each.index]).inputs)
          input = translated(input);
      }
      each.index = entry->second;
    }
    for (std::size_t i = 0; i < operands_of(each).size(); ++i)
      each.operands[i] = renamed_.at(each.operands[i]);
    return each;
  }

  void add_output(const Output& output) {
    if (whole_.accumulations.empty()) {
      const Store& store = whole_.stores[output.number];
      const Access to = translated(Access{store.buffer, store.channel});
      pass_.stores.push_back({to.buffer, to.channel, renamed_.at(store.value)});
      return;
    }
    if (piece_.totals.empty() || piece_.totals.back() != output.number) {
      pass_.accumulations.push_back({whole_.accumulations[output.number].kind, {}});
      piece_.totals.push_back(output.number);
    }
    for (const Value value : output.values) pass_.accumulations.back().values.push_back(renamed_.at(value));
  }

  void count_channels_from_first() {
    const auto shift = [&](auto& use) { use.channel -= piece_.buffers[use.buffer].channel; };
    for (Instruction& each : pass_.code) {
      if (each.kind == Kind::load) shift(each.access);
    }
    for (Convolution& each : pass_.convolutions) std::ranges::for_each(each.inputs, shift);
    std::ranges::for_each(pass_.stores, shift);
  }

  // Rows of a permuted table line up with the rows in memory, which lets them share loads.
  void turn_tables() {
    if (order_ == kArrayOrder) return;
    if (!std::ranges::all_of(pass_.convolutions,
                             [&](const Convolution& each) { return can_turn(*each.table, order_); })) {
      piece_.table_axes = inverse(order_);
      return;
    }
    for (Convolution& each : pass_.convolutions) {
      Table table = *each.table;
      table.shape = permuted(table.shape, order_);
      table.dilation = permuted(table.dilation, order_);
      each.table = std::make_shared<const Table>(std::move(table));
    }
  }

  const Pass& whole_;
  StorageOrder order_;
  Piece piece_;
  Pass& pass_ = piece_.pass;
  std::map<Value, Value> renamed_;
  std::map<int, int> convolutions_;
};

}  // namespace

Index work_of(const Instruction& instruction) {
  const bool is_slow =
      instruction.kind == Kind::apply &&
      (is_transcendental(instruction.op) || instruction.op == Op::philox || reads_table(instruction.op));
  return is_slow ? kWorkOfATranscendental : 1;
}

std::vector<Piece> pieces_of(const Pass& pass, const StorageOrder& order, std::size_t least_outputs) {
  const std::vector<Output> all = outputs_of(pass);
  std::vector<std::vector<int>> bundles;
  for (const auto& [first, group] : group_outputs(pass, all)) {
    if (bundles.empty() || bundles.back().size() >= least_outputs) bundles.emplace_back();
    std::ranges::copy(group, std::back_inserter(bundles.back()));
  }
  std::vector<Piece> pieces;
  for (std::vector<int>& bundle : bundles) {
    std::ranges::sort(bundle);
    std::vector<Output> outputs(bundle.size());
    std::ranges::transform(bundle, outputs.begin(), [&](int place) { return all[place]; });
    pieces.push_back(PieceBuilder(pass, order).build(outputs));
  }
  return pieces;
}

}  // namespace fp64sim
