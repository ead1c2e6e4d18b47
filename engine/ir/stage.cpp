#include "engine/ir/stage.hpp"

#include <fmt/core.h>

#include "engine/core/overloaded.hpp"

namespace fp64sim {

std::string iterations_name(std::string_view field) { return fmt::format("iterations({})", field); }
std::string substeps_name(std::string_view unknown) { return fmt::format("substeps({})", unknown); }

std::vector<int> Equation::unknowns() const {
  std::vector<int> fields(parts.size());
  std::ranges::transform(parts, fields.begin(), &Part::unknown);
  return fields;
}

std::vector<TermPtr*> terms_of(Stage& stage) {
  std::vector<TermPtr*> terms;
  const auto add_values = [&](auto& assignments) {
    for (auto& assignment : assignments) terms.push_back(&assignment.value);
  };
  std::visit(Overloaded{
                 [&](Update& update) {
                   terms = {&update.time};
                   add_values(update.assignments);
                   add_values(update.scalars);
                 },
                 [&](Loop& loop) {
                   terms = {&loop.passes, &loop.until};
                 },
                 [&](Conditional& conditional) { terms = {&conditional.condition}; },
                 [&](Requirement& requirement) {
                   terms = {&requirement.holds, &requirement.shown};
                 },
                 [](CoarseVisit&) {},
                 [&](TransformSolve& solve) {
                   for (TermPtr& coefficient : solve.coefficients) terms.push_back(&coefficient);
                 },
                 [&](Correlation& correlation) { terms = {&correlation.applied}; },
                 [&](Integration& integration) {
                   terms = {&integration.euler_dt};
                   add_values(integration.derivatives);
                   add_values(integration.scalar_derivatives);
                 },
                 [&](Equation& equation) {
                   for (Equation::Part& part : equation.parts)
                     terms.insert(terms.end(), {&part.left, &part.right});
                 },
                 [&](Save& save) { add_values(save.fields); },
                 [](Restore&) {},
             },
             stage);
  std::erase_if(terms, [](const TermPtr* term) { return *term == nullptr; });
  return terms;
}

std::vector<TermPtr> terms_of(const Stage& stage) {
  std::vector<TermPtr> terms;
  for (const TermPtr* term : terms_of(const_cast<Stage&>(stage))) terms.push_back(*term);
  return terms;
}

std::vector<Stages*> bodies_of(Stage& stage) {
  if (auto* loop = std::get_if<Loop>(&stage)) return {&loop->body};
  if (auto* conditional = std::get_if<Conditional>(&stage)) return {&conditional->body};
  if (auto* integration = std::get_if<Integration>(&stage))
    return {&integration->before, &integration->checks, &integration->after};
  return {};
}

void for_each_stage(Stages& stages, const std::function<void(Stage&)>& visit) {
  for (Stage& stage : stages) {
    visit(stage);
    for (Stages* body : bodies_of(stage)) for_each_stage(*body, visit);
  }
}

void for_each_stage(std::span<const Stage> stages, const std::function<void(const Stage&)>& visit) {
  for (const Stage& stage : stages) {
    visit(stage);
    for (const Stages* body : bodies_of(const_cast<Stage&>(stage))) for_each_stage(std::span(*body), visit);
  }
}

void inherit_line(std::span<Stage> stages, const Stage& replaced) {
  const auto is_new = [](const Stage& stage) { return stage.line == nullptr; };
  if (const auto first = std::ranges::find_if(stages, is_new); first != stages.end())
    first->begins_line = replaced.begins_line;
  for (Stage& stage : stages) {
    if (is_new(stage)) stage.line = replaced.line;
    for (Stages* body : bodies_of(stage)) {
      for_each_stage(*body, [&](Stage& inner) {
        if (is_new(inner)) inner.line = stage.line;
      });
    }
  }
}

bool writes(std::span<const Stage> stages, int field) {
  bool found = false;
  const auto among = [&](const std::vector<Assignment>& all) {
    found |= std::ranges::count(all, field, &Assignment::field) > 0;
  };
  for_each_stage(stages, [&](const Stage& stage) {
    if (const auto* update = std::get_if<Update>(&stage)) among(update->assignments);
    if (const auto* integration = std::get_if<Integration>(&stage)) among(integration->derivatives);
    if (const auto* solve = std::get_if<TransformSolve>(&stage)) found |= solve->to == field;
    if (const auto* equation = std::get_if<Equation>(&stage))
      found |= std::ranges::count(equation->unknowns(), field) > 0;
    if (const auto* restore = std::get_if<Restore>(&stage))
      found |= std::ranges::count(restore->fields, field) > 0;
  });
  return found;
}

bool writes_scalar(std::span<const Stage> stages, int scalar) {
  bool found = false;
  const auto among = [&](const std::vector<ScalarAssignment>& all) {
    found |= std::ranges::count(all, scalar, &ScalarAssignment::scalar) > 0;
  };
  for_each_stage(stages, [&](const Stage& stage) {
    if (const auto* update = std::get_if<Update>(&stage)) among(update->scalars);
    if (const auto* integration = std::get_if<Integration>(&stage)) among(integration->scalar_derivatives);
    if (const auto* solve = std::get_if<TransformSolve>(&stage))
      found |= solve->condition == scalar || solve->cancellation == scalar;
    if (const auto* restore = std::get_if<Restore>(&stage))
      found |= std::ranges::count(restore->scalars, scalar) > 0;
  });
  return found;
}

std::vector<TermPtr> terms_in(std::span<const Stage> stages) {
  std::vector<TermPtr> terms;
  for_each_stage(stages,
                 [&](const Stage& stage) { std::ranges::copy(terms_of(stage), std::back_inserter(terms)); });
  return terms;
}

}  // namespace fp64sim
