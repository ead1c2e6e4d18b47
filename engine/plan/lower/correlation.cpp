#include "engine/plan/lower/correlation.hpp"

#include <fmt/core.h>

#include <utility>

#include "engine/core/wording.hpp"
#include "engine/ir/algebra.hpp"
#include "engine/ir/weights.hpp"
#include "engine/plan/lower/stage_builder.hpp"

namespace fp64sim {
namespace {

TermPtr operand_under_stencil(const Correlation& correlation, const Problem& problem) {
  const Term& applied = *correlation.applied;
  const auto* convolved = std::get_if<term::Convolved>(&applied.node);
  if (convolved != nullptr && convolved->stencil == correlation.stencil) return applied.operands.front();
  const auto* read = std::get_if<term::FieldRead>(&applied.node);
  if (read == nullptr || read->stencil != correlation.stencil) {
    throw ConfigError(
        applied.where,
        fmt::format("there is no gradient for the weights of {} where the walls' values read fields",
                    in_quotes(problem.stencils[correlation.stencil].name)),
        "give this field's walls values that read no field, or write the kernel as shifts and params");
  }
  return algebra::make_term(term::FieldRead{read->field, read->level, read->reads, std::nullopt}, {},
                            static_cast<int>(read->reads.size()));
}

// Null unless the operand is all of a field whose ghosts are in memory already.
const term::FieldRead* read_in_place(const Term& operand, const Problem& problem) {
  const auto* read = std::get_if<term::FieldRead>(&operand.node);
  if (read == nullptr || read->stencil) return nullptr;
  const Field& field = problem.fields[read->field];
  bool is_whole = field.has_given_ghosts && operand.channels == field.channels;
  for (int channel = 0; is_whole && channel < field.channels; ++channel)
    is_whole = read->reads[channel] == term::ChannelRead{channel, {}};
  return is_whole ? read : nullptr;
}

}  // namespace

void lower_correlation(const Correlation& correlation, Plan& plan,
                       const std::vector<std::vector<TapSum>>& sums, bool starting, Actions& actions) {
  const TermPtr operand = operand_under_stencil(correlation, plan.problem);
  const Index3 margin = reach(plan.problem.stencils[correlation.stencil]);
  Correlate action{correlation.stencil, 0, plan.fields[correlation.cotangent].levels.front()};
  if (plan.slots[action.cotangent].channels != correlation.applied->channels)
    throw InternalError("a correlation's cotangent has other channels than its stencil gives");
  if (const term::FieldRead* read = read_in_place(*operand, plan.problem)) {
    action.input = plan.fields[read->field].levels[read->level];
    plan.reach = max_each(plan.reach, margin);
  } else {
    StageBuilder stage(plan, sums, starting);
    stage.expect({&operand, 1});
    auto [compute, slot] = stage.finish_with_margin(operand, margin);
    if (std::optional<Compute> reductions = stage.finish_reductions())
      actions.push_back({std::move(*reductions)});
    actions.push_back({std::move(compute)});
    action.input = slot;
  }
  plan.correlations.push_back(action);
  actions.emplace_back().node = action;
}

}  // namespace fp64sim
