#include "engine/plan/lower/graph.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/plan/lower/number_roles.hpp"

namespace fp64sim {
namespace {

using Kind = Instruction::Kind;

constexpr std::size_t kMostUniformsWithConstants = 256;

int arity(const Instruction& node) { return static_cast<int>(operands_of(node).size()); }

template <class T>
int place_in(std::vector<T>& list, const T& item) {
  const auto place = std::find(list.begin(), list.end(), item) - list.begin();
  if (place == std::ssize(list)) list.push_back(item);
  return static_cast<int>(place);
}

bool has_exact_reciprocal(double value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5 && std::isnormal(1 / value);
}

}  // namespace

Value Graph::intern(const Instruction& instruction) {
  const auto [entry, is_new] = known_.try_emplace(instruction, static_cast<Value>(nodes_.size()));
  if (is_new) {
    const bool is_arithmetic = instruction.kind == Kind::constant || instruction.kind == Kind::apply;
    Dependence dependence = is_arithmetic ? Dependence::none : Dependence::cell;
    if (instruction.kind == Kind::uniform) dependence = Dependence::clock;
    for (const Value operand : operands_of(instruction))
      dependence = std::max(dependence, dependences_[operand]);
    nodes_.push_back(instruction);
    dependences_.push_back(dependence);
  }
  return entry->second;
}

Value Graph::constant(double value) { return intern({.bits = std::bit_cast<std::uint64_t>(value)}); }
Value Graph::scalar(int index) { return intern({.kind = Kind::uniform, .index = index}); }
Value Graph::cell_index(int axis) { return intern({.kind = Kind::cell_index, .index = axis}); }
Value Graph::wrapped_index(int axis) { return intern({.kind = Kind::wrapped_index, .index = axis}); }
Value Graph::load(const Access& access) { return intern({.kind = Kind::load, .access = access}); }

Value Graph::result(int index) {
  const Value value = scalar(index);
  dependences_[value] = Dependence::reduction;
  return value;
}

Value Graph::with_parts(Value value, const std::function<Value(Value)>& replace) {
  if (!varies(value)) return value;
  const std::array<Value, 3> operands = nodes_[value].operands;
  if (is(value, Op::negate)) return plain(Op::negate, with_parts(operands[0], replace));
  if (!is(value, Op::multiply)) return replace(value);
  const Value first = varies(operands[0]) ? replace(operands[0]) : operands[0];
  return plain(Op::multiply, first, varies(operands[1]) ? replace(operands[1]) : operands[1]);
}

std::vector<Value> Graph::convolve(const Convolution& convolution) {
  const int index = place_in(convolutions_, convolution);
  std::vector<Value> outputs(convolution.table->outputs);
  for (int output = 0; output < std::ssize(outputs); ++output) {
    outputs[output] = intern({.kind = Kind::convolved, .index = index, .access = {.channel = output}});
  }
  return outputs;
}

std::optional<double> Graph::constant_of(Value value) const {
  if (nodes_[value].kind != Kind::constant) return std::nullopt;
  return std::bit_cast<double>(nodes_[value].bits);
}

bool Graph::is(Value value, Op op) const {
  return nodes_[value].kind == Kind::apply && nodes_[value].op == op;
}

Value Graph::plain(Op op, Value a, Value b, Value c) {
  const std::array<Value, 3> given{a, b, c};
  Instruction node{.kind = Kind::apply, .op = op};
  std::array<double, 3> numbers{};
  bool all_constant = true;
  for (int i = 0; i < arity(node); ++i) {
    node.operands[i] = given[i];
    all_constant = all_constant && constant_of(given[i]);
    numbers[i] = constant_of(given[i]).value_or(0);
  }
  return all_constant ? constant(fold(op, numbers[0], numbers[1], numbers[2])) : intern(node);
}

Value Graph::apply(Op op, Value a, Value b, Value c) {
  if (op == Op::add || op == Op::subtract) return sum(op, a, b);
  if (op == Op::multiply) return multiply(a, b);
  if (op == Op::pow) return power(a, b);
  if (op == Op::negate && is(a, Op::negate)) return nodes_[a].operands[0];
  if (op == Op::divide) {
    const double divisor = constant_of(b).value_or(0);
    if (has_exact_reciprocal(divisor)) return multiply(a, constant(1 / divisor));
  }
  if (op == Op::where && constant_of(a)) return constant_of(a) != 0.0 ? b : c;
  return plain(op, a, b, c);
}

// A lone product is fused. Two are both rounded, or a*b - a*b would not be 0, nor fluxes cancel.
Value Graph::sum(Op op, Value a, Value b) {
  if (is(b, Op::negate)) return sum(op == Op::add ? Op::subtract : Op::add, a, nodes_[b].operands[0]);
  if (constant_of(b) == 0.0 && varies(a)) return a;
  if (constant_of(a) == 0.0 && varies(b) && op == Op::add) return b;
  const bool left = is(a, Op::multiply) && varies(a);
  const bool right = is(b, Op::multiply) && varies(b);
  if (left == right) return plain(op, a, b);
  const auto signed_as_b = [&](Value value) { return op == Op::add ? value : apply(Op::negate, value); };
  const std::array<Value, 3> factors = nodes_[left ? a : b].operands;
  return left ? plain(Op::fma, factors[0], factors[1], signed_as_b(b))
              : plain(Op::fma, signed_as_b(factors[0]), factors[1], a);
}

Value Graph::multiply(Value a, Value b) {
  if (constant_of(b) || (!constant_of(a) && b < a)) std::swap(a, b);
  if (constant_of(a) == 1.0) return b;
  if (constant_of(a) == -1.0) return apply(Op::negate, b);
  return plain(Op::multiply, a, b);
}

Value Graph::multiply_add(Value a, Value b, Value c) {
  if (constant_of(a) == 1.0) return plain(Op::add, c, b);
  if (constant_of(a) == -1.0) return plain(Op::subtract, c, b);
  return plain(Op::fma, a, b, c);
}

Value Graph::look_up(const term::Apply& lookup, Value argument, Value address) {
  if (const std::optional<double> number = constant_of(argument)) return constant(lookup(*number));
  return intern({Kind::apply, lookup.op, {argument, address}, place_in(tables_, lookup.table)});
}

Value Graph::with_operands(Value value, const std::array<Value, 3>& operands) {
  Instruction node = nodes_[value];
  node.operands = operands;
  return intern(node);
}

const LookupTable* Graph::table_of(Value value) const {
  const Instruction& node = nodes_[value];
  return node.kind == Kind::apply && reads_table(node.op) ? tables_[node.index].get() : nullptr;
}

Value Graph::power(Value base, Value exponent) {
  const std::optional<double> number = constant_of(exponent);
  if (!number || !is_whole(*number)) return plain(Op::pow, base, exponent);
  if (*number == 0) return constant(1);
  const Value result = whole_power(base, static_cast<std::uint64_t>(std::abs(*number)),
                                   [&](Value a, Value b) { return multiply(a, b); });
  return *number > 0 ? result : plain(Op::divide, constant(1), result);
}

// Depth first, which keeps few values alive at once; with a stack of its own, since chains can be long.
std::vector<Value> Graph::in_order_of_use(const std::vector<Value>& roots, bool stop_at_uniforms) const {
  std::vector<Value> order;
  std::vector<bool> seen(nodes_.size());
  std::vector<std::pair<Value, int>> path;  // each node with its next operand
  const auto enter = [&](Value value) {
    if (!seen[value]) path.emplace_back(value, 0);
    seen[value] = true;
  };
  for (const Value root : roots) {
    enter(root);
    while (!path.empty()) {
      const auto [value, next] = path.back();
      if (next < arity(nodes_[value]) && (varies(value) || !stop_at_uniforms)) {
        ++path.back().second;
        // An FMA's addend is the chain so far: its factors need not wait in registers for that.
        enter(nodes_[value].operands[is(value, Op::fma) ? (next + 2) % 3 : next]);
      } else {
        order.push_back(value);
        path.pop_back();
      }
    }
  }
  return order;
}

HostCode Graph::host_code(const std::vector<Value>& results) const {
  HostCode host{{}, {}, tables_};
  std::vector<Value> renamed(nodes_.size());
  for (const Value value : in_order_of_use(results, false)) {
    Instruction node = nodes_[value];
    for (int i = 0; i < arity(node); ++i) node.operands[i] = renamed[node.operands[i]];
    renamed[value] = static_cast<Value>(host.code.size());
    host.code.push_back(node);
  }
  for (const Value result : results) host.results.push_back(renamed[result]);
  return host;
}

// A copy, for extracting only, in which a constant has a node for each of its roles, marked by an index of 1.
// Where that makes too many, there is one for each value.
Graph Graph::with_numbers_apart(const std::vector<Value*>& outputs) const {
  Graph apart;
  apart.nodes_ = nodes_;
  apart.dependences_ = dependences_;
  apart.convolutions_ = convolutions_;
  apart.tables_ = tables_;
  std::vector<Value> roots(outputs.size());
  std::ranges::transform(outputs, roots.begin(), [](const Value* output) { return *output; });
  std::vector<Value> users = in_order_of_use(roots, true);
  const auto changing =
      std::ranges::count_if(users, [&](Value value) { return !varies(value) && !constant_of(value); });
  std::erase_if(users, [&](Value value) { return !varies(value); });
  const std::vector<NumberUse> uses = uses_of_numbers(apart.nodes_, users, outputs);
  std::vector<Instruction> numbers;
  for (const auto& [place, uniform] : uses) {
    if (uniform == std::ssize(numbers)) numbers.push_back({.index = 1, .bits = nodes_[*place].bits});
  }
  if (changing + numbers.size() > kMostUniformsWithConstants) return apart;
  for (const auto& [place, uniform] : uses) *place = static_cast<Value>(nodes_.size()) + uniform;
  apart.nodes_.insert(apart.nodes_.end(), numbers.begin(), numbers.end());
  apart.dependences_.resize(apart.nodes_.size(), Dependence::none);
  return apart;
}

// Those that follow from reductions come first, and the constants last. Unless they are marked, 0, 1 and -1
// stay in the code; so do all constants where there are too many for a kernel's arguments.
std::vector<Value> Graph::uniforms_among(const std::vector<Value>& values) const {
  std::vector<Value> uniforms;
  std::vector<Value> constants;
  for (const Value value : values) {
    const std::optional<double> number = constant_of(value);
    if (!number && !varies(value)) uniforms.push_back(value);
    if (number && (nodes_[value].index == 1 || (*number != 0 && std::abs(*number) != 1)))
      constants.push_back(value);
  }
  std::ranges::stable_sort(uniforms, std::greater<>(), [&](Value value) { return dependences_[value]; });
  if (uniforms.size() + constants.size() <= kMostUniformsWithConstants)
    uniforms.insert(uniforms.end(), constants.begin(), constants.end());
  return uniforms;
}

Graph::Extract Graph::extract(std::vector<Store> stores, std::vector<Accumulation> accumulations) const {
  std::vector<Value*> outputs;
  outputs.reserve(stores.size());
  for (Store& store : stores) outputs.push_back(&store.value);
  for (Accumulation& accumulation : accumulations) {
    for (Value& value : accumulation.values) outputs.push_back(&value);
  }
  const Graph apart = with_numbers_apart(outputs);
  return apart.extract_as_it_is(std::move(stores), std::move(accumulations));
}

Graph::Extract Graph::extract_as_it_is(std::vector<Store> stores,
                                       std::vector<Accumulation> accumulations) const {
  std::vector<Value> roots;
  roots.reserve(stores.size());
  for (const Store& store : stores) roots.push_back(store.value);
  for (const auto& accumulation : accumulations) {
    roots.insert(roots.end(), accumulation.values.begin(), accumulation.values.end());
  }

  Extract result;
  Pass& pass = result.pass;
  std::vector<Value> renamed(nodes_.size());
  const std::vector<Value> order = in_order_of_use(roots, true);
  std::map<Value, int> uniform_numbers;
  std::map<int, int> convolution_numbers;
  std::vector<Value> changing;
  for (const Value value : uniforms_among(order)) {
    uniform_numbers[value] = pass.uniforms++;
    if (dependences_[value] == Dependence::reduction) ++pass.derived_uniforms;
    if (const std::optional<double> number = constant_of(value)) {
      result.uniforms.fixed.push_back(*number);
    } else {
      changing.push_back(value);
    }
  }
  result.uniforms.changing = host_code(changing);
  for (const Value value : order) {
    Instruction node = nodes_[value];
    if (const auto uniform = uniform_numbers.find(value); uniform != uniform_numbers.end()) {
      node = {.kind = Kind::uniform, .index = uniform->second};
    } else if (node.kind == Kind::load) {
      node.access.buffer = place_in(result.slots, node.access.buffer);
    } else if (node.kind == Kind::convolved) {
      const auto [entry, is_new] = convolution_numbers.try_emplace(node.index, pass.convolutions.size());
      if (is_new) {
        for (Access& input : pass.convolutions.emplace_back(convolutions_[node.index]).inputs)
          input.buffer = place_in(result.slots, input.buffer);
      }
      node.index = entry->second;
    }
    for (int i = 0; i < arity(node); ++i) node.operands[i] = renamed[node.operands[i]];
    renamed[value] = static_cast<Value>(pass.code.size());
    pass.code.push_back(node);
  }
  for (Store& store : stores)
    store = {place_in(result.slots, store.buffer), store.channel, renamed[store.value]};
  for (auto& accumulation : accumulations) {
    for (Value& value : accumulation.values) value = renamed[value];
  }
  pass.stores = std::move(stores);
  pass.accumulations = std::move(accumulations);
  pass.buffers = static_cast<int>(result.slots.size());
  return result;
}

}  // namespace fp64sim
