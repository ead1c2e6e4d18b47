#include "engine/transform/gradient/activity.hpp"

#include <algorithm>
#include <iterator>
#include <vector>

#include "engine/ir/derivatives.hpp"
#include "engine/ir/reads.hpp"

namespace fp64sim::gradient {
namespace {

std::set<Quantity> reached(std::vector<Quantity> pending,
                           const std::map<Quantity, std::set<Quantity>>& links) {
  std::set<Quantity> found;
  while (!pending.empty()) {
    const Quantity next = pending.back();
    pending.pop_back();
    if (const auto more = links.find(next); found.insert(next).second && more != links.end())
      pending.insert(pending.end(), more->second.begin(), more->second.end());
  }
  return found;
}

}  // namespace

int number_of_param(const Problem& problem, const std::string& name) {
  return static_cast<int>(std::ranges::find(problem.params, name, &Param::name) - problem.params.begin());
}

Activity::Activity(const Problem& problem, const Stages& objective) : problem_(problem) {
  const Gradient& asked = problem.gradient.value();
  link_starts();
  for (const Stages* stages : {&problem.setup, &problem.step, &objective}) link(*stages);
  for (const Source& source : problem.sources) {
    if (const auto* amount = std::get_if<TermPtr>(&source.amount))
      link(Quantity::field(source.field), *amount);
  }

  std::vector<Quantity> inputs, outputs;
  const auto add = [](std::vector<Quantity>& list, const std::vector<int>& numbers, Quantity (*kind)(int)) {
    std::ranges::transform(numbers, std::back_inserter(list), kind);
  };
  add(inputs, asked.inputs.fields, Quantity::field);
  add(inputs, asked.inputs.scalars, Quantity::scalar);
  add(inputs, asked.inputs.stencils, Quantity::stencil);
  for (const std::string& name : asked.inputs.params)
    inputs.push_back(Quantity::param(number_of_param(problem, name)));
  for (const int source : asked.inputs.sources)
    inputs.push_back(Quantity::field(problem.sources[source].field));
  add(outputs, asked.given_fields, Quantity::field);
  add(outputs, asked.given_scalars, Quantity::scalar);
  if (asked.has_objective) outputs.push_back(Quantity::scalar(asked.value));
  for (const Gradient::Probed& probed : asked.probes) {
    outputs.push_back(Quantity::field(probed.field));
    for (const auto& [axis, side] : probed.walls) {
      const Face& face = problem.fields[probed.field].faces[axis][side];
      for (const TermPtr& value : {face.value, face.transfer}) link(outputs.back(), value);
    }
    if (probed.misfit) leads_to_[outputs.back()].insert(Quantity::scalar(*probed.misfit));
  }
  std::ranges::set_intersection(reached(inputs, leads_to_), reached(outputs, follows_from_),
                                std::inserter(active_, active_.end()));
}

void Activity::link(const Quantity& target, const TermPtr& value) {
  if (!value || (target.kind == Quantity::Kind::scalar && problem_.scalars[target.number].is_held)) return;
  for (const Quantity& source : sources_of(value)) {
    follows_from_[target].insert(source);
    leads_to_[source].insert(target);
  }
}

void Activity::link(const Stages& stages) {
  for_each_stage(stages, [&](const Stage& stage) {
    if (const auto* update = std::get_if<Update>(&stage)) {
      for (const auto& [field, value] : update->assignments) link(Quantity::field(field), value);
      for (const auto& [scalar, value] : update->scalars) link(Quantity::scalar(scalar), value);
    } else if (const auto* equation = std::get_if<Equation>(&stage)) {
      for (const int unknown : equation->unknowns()) {
        for (const TermPtr& side : terms_of(stage)) link(Quantity::field(unknown), side);
      }
    }
  });
}

void Activity::link_starts() {
  for (int number = 0; number < std::ssize(problem_.params); ++number)
    link(Quantity::param(number), problem_.params[number].formula);
  for (int number = 0; number < std::ssize(problem_.fields); ++number) {
    std::vector<Initial> starts = problem_.fields[number].history;
    starts.push_back(problem_.fields[number].init);
    for (const Initial& start : starts) {
      if (const auto* value = std::get_if<TermPtr>(&start)) link(Quantity::field(number), *value);
    }
  }
}

const std::set<Quantity>& Activity::sources_of(const TermPtr& term) {
  if (const auto known = sources_.find(term); known != sources_.end()) return known->second;
  std::set<Quantity> found;
  if (const auto* read = std::get_if<term::FieldRead>(&term->node)) {
    found = sources_of_walls(read->field);
    found.insert(Quantity::field(read->field));
  }
  if (const auto* read = std::get_if<term::ScalarRead>(&term->node))
    found.insert(Quantity::scalar(read->scalar));
  if (const auto* param = std::get_if<term::Param>(&term->node))
    found.insert(Quantity::param(number_of_param(problem_, param->name)));
  if (const std::optional<int> stencil = stencil_of(*term)) found.insert(Quantity::stencil(*stencil));
  for (int which = 0; which < std::ssize(term->operands) && !term->is<term::Random>(); ++which) {
    const std::set<Quantity>& below = sources_of(term->operands[which]);
    if (!below.empty() && (!term->is<term::Apply>() || times_derivative(term, which, 1)))
      found.insert(below.begin(), below.end());
  }
  return sources_[term] = std::move(found);
}

std::set<Quantity> Activity::sources_of_walls(int field) {
  std::set<Quantity> found;
  for (const auto& sides : problem_.fields[field].faces) {
    for (const TermPtr& value : {sides[0].value, sides[0].transfer, sides[1].value, sides[1].transfer}) {
      if (value) std::ranges::copy(sources_of(value), std::inserter(found, found.end()));
    }
  }
  return found;
}

bool Activity::is_active(const TermPtr& term) {
  return term && std::ranges::any_of(sources_of(term), [&](const Quantity& each) { return is_active(each); });
}

bool Activity::writes_active(const Stage& stage) const {
  return std::ranges::any_of(active_, [&](const Quantity& each) {
    return (each.kind == Quantity::Kind::field && writes({&stage, 1}, each.number)) ||
           (each.kind == Quantity::Kind::scalar && writes_scalar({&stage, 1}, each.number));
  });
}

}  // namespace fp64sim::gradient
