#include "engine/transform/integrate/variable.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace fp64sim::integrate {

Variable Variable::of_field(const Problem& problem, int field) {
  return {algebra::whole_field(problem, field), false, field, problem.fields[field].name};
}

Variable Variable::of_scalar(const Problem& problem, int scalar) {
  return {algebra::make_term(term::ScalarRead{scalar}), true, scalar, problem.scalars[scalar].name};
}

Variable Variable::companion(Problem& problem, std::string_view role) const {
  if (!is_scalar)
    return of_field(problem, add_hidden_field(problem, fmt::format("{}'s {}", name, role), channels()));
  problem.scalars.push_back({.kind = Scalar::Kind::temporary});
  return of_scalar(problem, static_cast<int>(problem.scalars.size()) - 1);
}

void Variable::set(Update& stage, const Expression& value) const {
  if (is_scalar) {
    stage.scalars.push_back({number, value.term});
  } else {
    stage.assignments.push_back({number, value.term});
  }
}

std::vector<Unknown> unknowns_of(const Problem& problem, const Integration& integration) {
  std::vector<Unknown> unknowns;
  unknowns.reserve(integration.derivatives.size() + integration.scalar_derivatives.size());
  for (const auto& [field, derivative] : integration.derivatives)
    unknowns.push_back({Variable::of_field(problem, field), derivative});
  for (const auto& [scalar, derivative] : integration.scalar_derivatives)
    unknowns.push_back({Variable::of_scalar(problem, scalar), derivative});
  return unknowns;
}

Expression time_step(const Problem& problem) {
  return problem.time.varies ? Expression(algebra::make_term(term::TimeStep{})) : Expression(problem.time.dt);
}

Expression in_channel(const Expression& values, int channel) {
  const TermPtr& whole = values.term;
  if (whole->channels == 1) return values;
  if (whole->is<term::Stack>()) return whole->operands[channel];
  const auto* read = std::get_if<term::FieldRead>(&whole->node);
  if (read == nullptr || read->stencil) return algebra::make_term(term::Picked{{channel}}, {whole});
  return algebra::make_term(term::FieldRead{read->field, read->level, {read->reads[channel]}, {}});
}

Expression stacked(const std::vector<Expression>& channels) {
  if (channels.size() == 1) return channels.front();
  std::vector<TermPtr> terms(channels.size());
  std::ranges::transform(channels, terms.begin(), &Expression::term);
  return algebra::make_term(term::Stack{}, std::move(terms), static_cast<int>(channels.size()));
}

void append(Stages& stages, const Stages& more) { stages.insert(stages.end(), more.begin(), more.end()); }

}  // namespace fp64sim::integrate
