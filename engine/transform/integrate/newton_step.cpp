#include "engine/transform/integrate/newton_step.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/transform/integrate/elimination.hpp"

namespace fp64sim::integrate {
namespace {

// A shorter substep makes easier equations, and is cheaper than more iterations.
constexpr Index kMostLinearIterations = 500;

Face wall_of_step(const Face& face, int channel) {
  if (face.rule == Rule::constant) return {Rule::zero, {}, {}};
  if (face.rule == Rule::neumann) return {Rule::reflect, {}, {}};
  return {face.rule, face.value ? Expression(0.0).term : nullptr,
          face.transfer ? in_channel(face.transfer, channel).term : nullptr};
}

class StepWriter {
 public:
  StepWriter(const Substep& substep, Stages& stages)
      : substep_(substep), problem_(substep.problem), stages_(stages) {}

  std::vector<Expression> write(const Elimination& system) {
    std::vector<Expression> steps(substep_.components.size(), 0);
    if (system.remaining.empty()) {
      for (const auto& [component, row] : system.eliminated) steps[component] = row.right;
      return steps;
    }
    for (const auto& entry : system.remaining) steps[entry.first] = add_unknown(entry.first);
    Equation equation{.parts = {},
                      .tolerance = kLinearTolerance,
                      .limit = kMostLinearIterations,
                      .iterations = {static_cast<int>(problem_.scalars.size())},
                      .text = "the linear system of a substep",
                      .where = substep_.integration.where};
    problem_.scalars.push_back({.kind = Scalar::Kind::temporary});
    for (const auto& [component, row] : system.remaining)
      equation.parts.push_back(
          {fields_.at(component), sum_of(component, row).term, stored(component, row.right).term});
    for (const auto& [component, row] : system.eliminated) {
      const bool is_scalar = substep_.unknowns[substep_.components[component].unknown].is_scalar;
      steps[component] = is_scalar ? row.right : stored(component, row.right) - sum_of(component, row);
    }
    stages_.emplace_back(std::move(storing_));
    stages_.emplace_back(std::move(equation));
    return steps;
  }

 private:
  Expression add_unknown(int number) {
    const Component& component = substep_.components[number];
    const int field = fields_[number] = add_hidden_field(problem_, component.name + "'s implicit step", 1);
    const auto& walls = problem_.fields[substep_.unknowns[component.unknown].number].faces;
    for (int axis = 0; axis < 3; ++axis) {
      for (const int side : {0, 1})
        problem_.fields[field].faces[axis][side] = wall_of_step(walls[axis][side], component.channel);
    }
    storing_.assignments.push_back({field, Expression(0.0).term});
    return algebra::value_of(field);
  }

  Expression stored(int component, const Expression& value) {
    const std::string name =
        fmt::format("{}'s coefficient {}", substep_.components[component].name, ++counts_[component]);
    const int field = add_hidden_field(problem_, name, 1);
    storing_.assignments.push_back({field, value.term});
    return algebra::value_of(field);
  }

  bool reads_unknown(const Expression& value) const {
    return any_part(*value.term, [&](const Term& part) {
      const auto* read = std::get_if<term::FieldRead>(&part.node);
      return read != nullptr &&
             std::ranges::count(substep_.integration.derivatives, read->field, &Assignment::field) > 0;
    });
  }

  // The reactions' entries are costly, so they are stored. Those of neighbours stay formulas, in which the
  // solver can see a symmetry.
  Expression sum_of(int component, const LinearRow& row) {
    std::optional<Expression> sum;
    for (const auto& [column, value] : row.entries) {
      const auto& [unknown, offset] = column;
      const Expression entry = offset == Index3{} && reads_unknown(value) ? stored(component, value) : value;
      const Expression part = entry * algebra::neighbour(fields_.at(unknown), offset);
      sum = sum ? *sum + part : part;
    }
    return sum.value_or(0);
  }

  const Substep& substep_;
  Problem& problem_;
  Stages& stages_;
  Update storing_;
  std::map<int, int> fields_;  // these two by component
  std::map<int, int> counts_;
};

}  // namespace

std::vector<Expression> newton_step(const Substep& substep, const Jacobian& jacobian,
                                    const Expression& weight, const std::vector<Expression>& residuals,
                                    Stages& stages) {
  std::vector<LinearRow> rows;
  for (int component = 0; component < std::ssize(jacobian.rows); ++component) {
    LinearRow& row = rows.emplace_back(LinearRow{{{{component, {}}, 1.0}}, residuals[component]});
    for (const auto& [column, slope] : jacobian.rows[component]) {
      const auto [entry, is_new] = row.entries.emplace(column, -weight * slope);
      if (!is_new) entry->second = entry->second - weight * slope;
    }
  }
  const std::optional<Elimination> system = eliminate_in_cells(std::move(rows));
  if (!system) {
    throw ConfigError(
        substep.integration.where,
        fmt::format("these reactions are too many for the method stiff: its limit is {} unknowns that "
                    "all read each other, or as much work",
                    limits::kCoupledUnknowns),
        "integrate the slow ones in a stage of their own, or use 'method: dopri5'");
  }
  return StepWriter(substep, stages).write(*system);
}

}  // namespace fp64sim::integrate
