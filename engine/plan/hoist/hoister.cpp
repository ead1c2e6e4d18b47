#include "engine/plan/hoist/hoister.hpp"

#include <algorithm>
#include <functional>
#include <unordered_map>

#include "engine/plan/lower/stage_builder.hpp"

namespace fp64sim {
namespace {

// The buffers of `places_of_cheap`, whose channels are values. The second keeps indices that run past the
// periodic faces, so that one field can serve all offsets.
constexpr int kComputedAgain = -1, kComputedAgainPastFaces = -2;

using Replacement = std::function<std::optional<Value>(Value, const Instruction&)>;

// The roots, with each of the values that `order` lists replaced, or else made of its new operands.
std::vector<Value> replaced_in(Graph& graph, std::vector<Value> roots, const std::vector<Value>& order,
                               const Replacement& replace) {
  std::unordered_map<Value, Value> changed;
  const auto update = [&](Value& value) {
    if (const auto found = changed.find(value); found != changed.end()) value = found->second;
  };
  for (const Value value : order) {
    const Instruction old = graph.node(value);
    std::optional<Value> now = replace(value, old);
    if (!now && !changed.empty()) {
      std::array<Value, 3> operands = old.operands;
      std::for_each_n(operands.begin(), operands_of(old).size(), update);
      if (operands != old.operands) now = graph.with_operands(value, operands);
    }
    if (now) changed[value] = *now;
  }
  std::ranges::for_each(roots, update);
  return roots;
}

// `wraps` says along which axes its indices do.
Value at_shift(Graph& graph, Value value, const Index3& shift,
               const std::function<bool(const Instruction&)>& wraps) {
  const auto move = [&](Value, const Instruction& node) -> std::optional<Value> {
    if (node.kind == Instruction::Kind::load)
      return graph.load({node.access.buffer, node.access.channel, node.access.offset + shift});
    if (!node.is_index()) return std::nullopt;
    const Value index = wraps(node) ? graph.wrapped_index(node.index) : graph.cell_index(node.index);
    const auto by = static_cast<double>(shift[node.index]);
    return by == 0 ? index : graph.plain(Op::add, index, graph.constant(by));
  };
  return replaced_in(graph, {value}, graph.in_order_of_use({value}, true), move).front();
}

std::vector<Value> with_cheap_values(Graph& graph, const std::vector<Value>& values, bool in_intermediate) {
  const auto compute_again = [&](Value, const Instruction& node) -> std::optional<Value> {
    if (node.kind != Instruction::Kind::load || node.access.buffer >= 0) return std::nullopt;
    const bool wraps = !in_intermediate && node.access.buffer == kComputedAgain;
    return at_shift(graph, node.access.channel, node.access.offset,
                    [&](const Instruction&) { return wraps; });
  };
  return replaced_in(graph, values, graph.in_order_of_use(values, true), compute_again);
}

bool passes_faces(const Dependences& found, const std::array<bool, 3>& may_wrap) {
  return std::ranges::any_of(std::array{kZ, kY, kX},
                             [&](int axis) { return found.on_index[axis] && may_wrap[axis]; });
}

}  // namespace

Hoister::Hoister(Plan& plan, bool saves_memory)
    : plan_(plan), saves_memory_(saves_memory), may_wrap_(axes_that_may_wrap(plan.problem)), nest_(plan) {}

void Hoister::cover(const std::optional<Box>& box) {
  share_ = 1;
  for (int axis = 0; axis < 3 && box; ++axis)
    share_ *= static_cast<double>(box->extent()[axis]) / static_cast<double>(plan_.problem.grid.shape[axis]);
}

Hoisted& Hoister::hoisted() {
  if (!plan_.hoisted) plan_.hoisted = std::make_shared<Hoisted>();
  return *plan_.hoisted;
}

std::vector<Value> Hoister::hoist(Graph& graph, const std::vector<Value>& values, bool in_intermediate,
                                  std::vector<int>& arrays) {
  return rewritten(graph, with_cheap_values(graph, values, in_intermediate), rules(), arrays);
}

std::vector<Value> Hoister::rewritten(Graph& graph, const std::vector<Value>& values,
                                      const HoistingRules& rules, std::vector<int>& arrays) {
  using Place = HoistingChoice::Place;
  const GraphSurvey survey(graph, values, plan_, nest_, forms_);
  for (const Value value : values)
    plan_.positions_pass_periodic_faces |= passes_faces(survey.of[value], may_wrap_);
  const HoistingChoice choice(survey, rules);
  std::vector<Value> order = choice.needed_for(values);
  std::ranges::reverse(order);
  return replaced_in(graph, values, order, [&](Value value, const Instruction&) -> std::optional<Value> {
    if (choice.place_of(value) == Place::pass) return std::nullopt;
    if (choice.place_of(value) == Place::axis_array)
      return from_axis_array(graph, value, survey.of[value], arrays);
    const auto [entry, is_new] = slots_.try_emplace(choice.field_of(value));
    if (is_new) entry->second = add_field(graph, value, choice.offset_of(value), survey.of[value]);
    return graph.load({entry->second, 0, choice.offset_of(value)});
  });
}

Value Hoister::from_axis_array(Graph& graph, Value value, const Dependences& found,
                               std::vector<int>& arrays) {
  std::vector<AxisArray>& all = hoisted().axis_arrays;
  const auto [entry, is_new] = axis_arrays_.try_emplace(found.placed, static_cast<int>(all.size()));
  if (is_new) {
    const int axis = found.on_position(kZ) ? kZ : (found.on_position(kY) ? kY : kX);
    const bool wraps = found.on_wrapped_index[axis];
    Graph::Extract row = graph.extract({{0, 0, value}});
    for (Instruction& each : row.pass.code) {
      if (each.is_index())
        each = {.kind = wraps ? Instruction::Kind::wrapped_index : Instruction::Kind::cell_index,
                .index = kX};
    }
    const auto alike = std::ranges::find_if(
        all, [&](const AxisArray& other) { return other.axis == axis && other.wraps == wraps; });
    const int period = alike == all.end() ? plan_.scalars++ : alike->period;
    all.push_back({axis, wraps, found.on_scalars, std::move(row.pass), std::move(row.uniforms),
                   plan_.scalars++, period});
  }
  const AxisArray& array = all[entry->second];
  if (array.changes && std::ranges::count(arrays, entry->second) == 0) arrays.push_back(entry->second);
  return graph.plain(Op::element, graph.cell_index(array.axis), graph.scalar(array.address),
                     graph.scalar(array.period));
}

int Hoister::add_field(Graph& graph, Value value, const Index3& offset, const Dependences& found) {
  const Value in_own_cell = at_shift(graph, value, Index3{} - offset, [&](const Instruction& index) {
    return index.kind == Instruction::Kind::wrapped_index && may_wrap_[index.index];
  });
  HoistingRules plain = rules();
  plain.may_use_fields = plain.may_follow_the_clock = false;
  std::vector<int> none;
  const Value filled = rewritten(graph, {in_own_cell}, plain, none).front();

  Hoisted& all = hoisted();
  for (int axis = 0; axis < 3; ++axis) all.passes_faces[axis] |= found.on_index[axis] && may_wrap_[axis];
  const auto slot = static_cast<int>(plan_.slots.size());
  plan_.slots.push_back({.channels = 1, .field = {}, .hoisted = static_cast<int>(all.fields.size())});
  all.fields.push_back({slot, add_call(plan_, graph.extract({{slot, 0, filled}}))});
  return slot;
}

std::map<Value, Access> Hoister::places_of_cheap(Graph& graph, const std::vector<Value>& values,
                                                 Index repeats) {
  using Place = HoistingChoice::Place;
  const GraphSurvey survey(graph, with_cheap_values(graph, values, true), plan_, nest_, forms_);
  const HoistingChoice choice(survey, rules());
  const auto is_hoisted = [&](Value value) { return choice.place_of(value) != Place::pass; };
  if (std::ranges::none_of(choice.needed_for(survey.roots), is_hoisted)) return {};

  std::map<Value, Access> places;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Value root = survey.roots[i];
    const std::vector<Value> needed = choice.needed_for({root});
    const auto wraps = [&](Value value) {
      return graph.node(value).kind == Instruction::Kind::wrapped_index;
    };
    // A random number's cell wraps at the shift, not before it.
    if (survey.of[root].on_the_stage || std::ranges::any_of(graph.in_order_of_use({root}, true), wraps))
      continue;
    if (choice.arithmetic_of(needed) * static_cast<double>(repeats) > 2 * kCostOfAnArray) continue;
    const bool needs_one_field = std::ranges::any_of(needed, [&](Value value) {
      return choice.place_of(value) == Place::field && passes_faces(survey.of[value], may_wrap_);
    });
    places[values[i]] = {needs_one_field ? kComputedAgainPastFaces : kComputedAgain, root, {}};
  }
  return places;
}

}  // namespace fp64sim
