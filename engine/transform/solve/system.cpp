#include "engine/transform/solve/system.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/core/wording.hpp"
#include "engine/transform/solve/operator_traits.hpp"
#include "engine/transform/solve/row_scaling.hpp"
#include "engine/transform/solve/writing.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim {
namespace {

using namespace writing;

// Robin's ghost rounds the cell's value, even where the ambient one is 0.
bool needs_level(const Face& face) {
  return face.rule == Rule::robin || (face.value && Expression(face.value).number() != 0.0);
}

TermPtr without_reductions(const System& system, const TermPtr& whole, Stages& stages) {
  return algebra::replaced(whole, [&](const TermPtr& term) -> TermPtr {
    if (!term->is<term::Reduction>()) return nullptr;
    for (const int field : system.equation.unknowns()) {
      if (!reads_any(*term, {field})) continue;
      throw ConfigError(term->where,
                        fmt::format("an equation cannot hold a reduction of its unknown, {}",
                                    in_quotes(system.problem.fields[field].name)),
                        "where the equation leaves the mean open, the solver keeps the one it starts from");
    }
    return kept(system.problem, add_update(stages), term).term;
  });
}

// `balance` takes a constant off the equation as it is written, so that one stays so.
void find_symmetry(const System& system, std::size_t number, UnknownField& unknown) {
  constexpr int kMostDivisors = 3;
  const Problem& problem = system.problem;
  unknown.has_symmetric_block = is_symmetric(problem, unknown.blocks[number], unknown.field);
  TermPtr scaled = unknown.imbalance.term;
  for (int i = 0; i < kMostDivisors && !unknown.has_symmetric_block && !system.equation.balances; ++i) {
    scaled = without_row_divisor(scaled, unknown.field);
    if (!scaled) return;
    std::vector<LinearOperator> blocks =
        LinearOperator::blocks_of(problem, (-Expression(scaled)).term, system.equation.unknowns());
    if (!is_symmetric(problem, blocks[number], unknown.field)) continue;
    unknown.imbalance = scaled;
    unknown.blocks = std::move(blocks);
    unknown.has_symmetric_block = true;
  }
}

UnknownField read_unknown(const System& system, std::size_t number, Stages& stages) {
  const Equation& equation = system.equation;
  const auto& [field, left, right] = equation.parts[number];
  UnknownField unknown{field, without_reductions(system, (Expression(right) - left).term, stages)};
  require_boundary_rules(system.problem, *unknown.imbalance.term);
  if (equation.parts.size() > 1 && !equation.balances) {
    const Factored factored = without_row_factor(unknown.imbalance.term, equation.unknowns());
    unknown.imbalance = factored.rest;
    unknown.factor = factored.factor;
  }
  unknown.blocks = LinearOperator::blocks_of(system.problem, (-unknown.imbalance).term, equation.unknowns());
  find_symmetry(system, number, unknown);
  return unknown;
}

void require_each_involved(const System& system) {
  for (std::size_t number = 0; number < system.unknowns.size(); ++number) {
    const UnknownField& unknown = system.unknowns[number];
    const std::string name = in_quotes(system.name(unknown));
    if (std::ranges::all_of(system.unknowns,
                            [&](const UnknownField& row) { return row.blocks[number].empty(); })) {
      throw ConfigError(system.equation.where,
                        fmt::format("{} not involve {}",
                                    system.is_coupled() ? "these equations do" : "this equation does", name),
                        "'for' names the field to find");
    }
    if (std::ranges::all_of(unknown.blocks, &LinearOperator::empty)) {
      throw ConfigError(system.equation.where,
                        fmt::format("the equation for {} involves none of the unknowns", name),
                        "the n-th equation belongs to the n-th name in 'for'");
    }
  }
}

// Solves for one unknown share the scalar that its walls read.
Expression level_of(const System& system, const UnknownField& unknown) {
  Problem& problem = system.problem;
  const std::string name = system.name(unknown) + "'s level";
  const auto known = std::ranges::find(problem.scalars, name, &Scalar::name);
  if (known == problem.scalars.end())
    return new_scalar(problem, {.name = name, .kind = Scalar::Kind::temporary});
  return algebra::make_term(term::ScalarRead{static_cast<int>(known - problem.scalars.begin())});
}

void add_fields(System& system, UnknownField& unknown) {
  if (std::ranges::any_of(system.problem.fields[unknown.field].faces,
                          [](const auto& sides) { return std::ranges::any_of(sides, needs_level); }))
    unknown.level = level_of(system, unknown);
  unknown.correction = system.field(unknown, "correction", [&](const Face& face) {
    return unknown.level ? lowered_by(face, *unknown.level) : face;
  });
  unknown.residual = system.field(unknown, "residual");
  unknown.direction = system.field(unknown, "direction");
  unknown.work = {system.field(unknown, "smoothed"), system.field(unknown, "next smoothed")};
  if (!system.is_symmetric()) unknown.image = system.field(unknown, "image");
}

}  // namespace

Expression UnknownField::if_solved(const Expression& value, const Expression& otherwise) const {
  return where(solved, value, otherwise);
}

// An exact sum of zeros costs next to nothing.
Expression UnknownField::free_mean(const Expression& values) const {
  return mean_factor ? *mean_factor * total(where(*mean_factor, weight * values, 0)) : 0.0;
}

Expression UnknownField::without_mean(const Expression& values) const {
  return mean_factor ? values - solved * free_mean(values) : values;
}

Face lowered_by(Face face, const Expression& level) {
  if (face.rule == Rule::zero) return {Rule::constant, (-level).term, {}};
  if (face.value && face.rule != Rule::neumann) face.value = (face.value - level).term;
  return face;
}

Face without_value(Face face) {
  if (face.rule == Rule::constant) return {Rule::zero, {}, {}};
  if (face.rule == Rule::neumann) return {Rule::reflect, {}, {}};
  if (face.value) face.value = Expression(0.0).term;
  return face;
}

bool System::has_uniform_ties() const {
  return std::ranges::all_of(unknowns, [](const UnknownField& row) {
    return std::ranges::all_of(row.blocks, &LinearOperator::has_uniform_ties);
  });
}

std::vector<int> System::fields_of(int UnknownField::*role) const {
  std::vector<int> fields(unknowns.size());
  std::ranges::transform(unknowns, fields.begin(), role);
  return fields;
}

int System::field(const UnknownField& unknown, std::string_view role,
                  const std::function<Face(const Face&)>& wall_like) {
  ++fields_used;
  const std::string whole_name = fmt::format("{}'s {}", name(unknown), role);
  const auto known = std::ranges::find(problem.fields, whole_name, &Field::name);
  if (known != problem.fields.end()) return static_cast<int>(known - problem.fields.begin());
  const int number = add_hidden_field(problem, whole_name, 1);
  for (int axis = 0; axis < 3; ++axis)
    std::ranges::transform(problem.fields[unknown.field].faces[axis],
                           problem.fields[number].faces[axis].begin(), wall_like);
  return number;
}

Expression System::applied(const UnknownField& row, const std::vector<int>& fields) const {
  Expression sum = 0;
  for (std::size_t number = 0; number < fields.size(); ++number) {
    if (!row.blocks[number].empty())
      sum = added(sum, row.blocks[number].applied_to_differences(fields[number]));
  }
  return is_coupled() ? row.if_solved(sum) : sum;
}

Stage System::requirement(const Expression& holds, const Expression& shown, std::string_view cause,
                          std::string hint) const {
  return Requirement{holds.term, shown.term, fmt::format("`{}` {}", equation.text, cause), std::move(hint),
                     equation.where};
}

System read_system(Problem& problem, const Equation& equation, Stages& stages) {
  System system{problem, equation};
  for (std::size_t number = 0; number < equation.parts.size(); ++number)
    system.unknowns.push_back(read_unknown(system, number, stages));
  require_each_involved(system);
  return system;
}

void add_krylov_fields(System& system) {
  for (UnknownField& unknown : system.unknowns) add_fields(system, unknown);
}

}  // namespace fp64sim
