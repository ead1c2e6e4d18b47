#include "engine/plan/hoist/survey.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace fp64sim {
namespace {

constexpr double kLongestShift = 1024;

Index3 least_each(const Index3& a, const Index3& b) {
  return {std::min(a[0], b[0]), std::min(a[1], b[1]), std::min(a[2], b[2])};
}

class Surveyor {
 public:
  Surveyor(GraphSurvey& survey, const Plan& plan, const LoopNest& nest, Forms& forms)
      : survey_(survey), plan_(plan), nest_(nest), forms_(forms), is_index_(survey.of.size()) {}

  void visit(Value value) {
    using Kind = Instruction::Kind;
    const Instruction& node = survey_.graph.node(value);
    Dependences& found = survey_.of[value];
    Form form{node};
    if (node.kind == Kind::apply) return visit_operation(value);
    if (node.kind == Kind::uniform && node.index != HostCode::kTables) {
      found.on_scalars = true;
      found.on_the_stage = node.index >= HostCode::first_monitor(plan_.problem);
      found.level = nest_.level_of_scalar(node.index);
    } else if (node.is_index()) {
      if (!may_wrap_[node.index]) form.instruction.kind = Kind::cell_index;
      (form.instruction.kind == Kind::cell_index ? found.on_index : found.on_wrapped_index)[node.index] =
          true;
      is_index_[value] = true;
    } else if (node.kind == Kind::load) {
      const std::optional<int> field = plan_.slots[node.access.buffer].field;
      const Index3 offset = std::exchange(form.instruction.access.offset, {});
      found.on_fields = true;
      found.on_the_stage = !field;
      found.level = field ? nest_.level_of_field(*field) : 0;
      found.placed.shift = found.lowest_offset = found.highest_offset = offset;
      survey_.reach = max_each(survey_.reach, max_each(offset, Index3{} - offset));
    } else if (node.kind == Kind::convolved) {
      found.on_the_stage = true;
    }
    if (is_wanted(found)) found.placed.form = number_of(form);
  }

 private:
  // No form is needed of what can go neither out of a loop nor out of the cells.
  bool is_wanted(const Dependences& found) const {
    return !found.on_the_stage && (!found.on_fields || found.level < nest_.innermost_level());
  }

  int number_of(const Form& form) {
    return forms_.try_emplace(form, static_cast<int>(forms_.size())).first->second;
  }

  static void join(Dependences& all, const Dependences& more) {
    for (int axis = 0; axis < 3; ++axis) {
      if (more.on_fields || more.on_position(axis)) {
        Index& least = all.placed.shift[axis];
        const bool is_first = !all.on_fields && !all.on_position(axis);
        least = is_first ? more.placed.shift[axis] : std::min(least, more.placed.shift[axis]);
      }
      all.on_index[axis] |= more.on_index[axis];
      all.on_wrapped_index[axis] |= more.on_wrapped_index[axis];
    }
    if (more.on_fields) {
      all.lowest_offset = least_each(more.lowest_offset, (all.on_fields ? all : more).lowest_offset);
      all.highest_offset = max_each(more.highest_offset, (all.on_fields ? all : more).highest_offset);
    }
    all.level = std::max(all.level, more.level);
    all.on_scalars |= more.on_scalars;
    all.on_fields |= more.on_fields;
    all.on_the_stage |= more.on_the_stage;
  }

  // An index plus a small whole number is exact, so it is that index at a shift.
  bool visit_shifted_index(Value value) {
    const Instruction& node = survey_.graph.node(value);
    if (node.op != Op::add || !is_index_[node.operands[0]]) return false;
    const std::optional<double> shift = survey_.graph.constant_of(node.operands[1]);
    if (!shift || !is_whole(*shift) || std::abs(*shift) > kLongestShift) return false;
    Dependences& found = survey_.of[value] = survey_.of[node.operands[0]];
    for (int axis = 0; axis < 3; ++axis) {
      if (found.on_position(axis)) found.placed.shift[axis] += static_cast<Index>(*shift);
    }
    return is_index_[value] = true;
  }

  void visit_operation(Value value) {
    if (visit_shifted_index(value)) return;
    const Instruction& node = survey_.graph.node(value);
    Dependences& found = survey_.of[value];
    for (const Value operand : operands_of(node)) join(found, survey_.of[operand]);
    if (!is_wanted(found)) return;

    Form form{{.kind = node.kind, .op = node.op}, {}, survey_.graph.table_of(value)};
    auto& operands = form.instruction.operands;
    for (std::size_t i = 0; i < operands_of(node).size(); ++i) {
      const Dependences& part = survey_.of[node.operands[i]];
      operands[i] = part.placed.form;
      for (int axis = 0; axis < 3; ++axis) {
        if (part.on_fields || part.on_position(axis))
          form.shifts[i][axis] = part.placed.shift[axis] - found.placed.shift[axis];
      }
    }
    const bool commutes = node.op == Op::add || node.op == Op::multiply || node.op == Op::fma;
    if (commutes && std::tie(operands[1], form.shifts[1]) < std::tie(operands[0], form.shifts[0])) {
      std::swap(operands[0], operands[1]);
      std::swap(form.shifts[0], form.shifts[1]);
    }
    found.placed.form = number_of(form);
  }

  GraphSurvey& survey_;
  const Plan& plan_;
  const LoopNest& nest_;
  Forms& forms_;
  std::array<bool, 3> may_wrap_ = axes_that_may_wrap(plan_.problem);
  std::vector<bool> is_index_;  // by value, at any shift
};

}  // namespace

std::array<bool, 3> axes_that_may_wrap(const Problem& problem) {
  std::array<bool, 3> may_wrap{};
  for (const Field& field : problem.fields) {
    for (int axis = 0; axis < 3; ++axis) may_wrap[axis] |= field.faces[axis][0].rule == Rule::periodic;
  }
  return may_wrap;
}

GraphSurvey::GraphSurvey(const Graph& whole, std::vector<Value> results, const Plan& plan,
                         const LoopNest& nest, Forms& forms)
    : graph(whole), roots(std::move(results)), order(graph.in_order_of_use(roots, false)), of(graph.size()) {
  Surveyor surveyor(*this, plan, nest, forms);
  for (const Value value : order) surveyor.visit(value);
}

}  // namespace fp64sim
