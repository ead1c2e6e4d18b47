#include "engine/analysis/stability/tangent_step.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

#include "engine/ir/derivatives.hpp"
#include "engine/ir/term_walk.hpp"

namespace fp64sim::stability {
namespace {

constexpr Index kMostStages = 4096;     // with loops unrolled
constexpr Index kEstimatedPasses = 64;  // of a loop that is longer, or ends by a condition

// A run holds what its own dt gave, unless its caller has changed that. The formula tells the effect of dt.
double for_other_dt(double held, double formula_at_own, double formula_at_other) {
  const double ratio = formula_at_other / formula_at_own;
  return std::isfinite(ratio) ? held * ratio : held;
}

void add_up_repeats(Couplings& couplings) {
  const auto key = [](const Coupling& each) { return std::tie(each.variable, each.cell); };
  std::ranges::sort(couplings, {}, key);
  Couplings sums;
  for (const Coupling& each : couplings) {
    if (!sums.empty() && key(sums.back()) == key(each)) {
      sums.back().weight += each.weight;
    } else {
      sums.push_back(each);
    }
  }
  couplings = std::move(sums);
}

void forget_scalars_set_by(std::span<const Stage> stages, std::vector<double>& scalars) {
  for_each_stage(stages, [&](const Stage& stage) {
    if (const auto* equation = std::get_if<Equation>(&stage)) {
      for (const int scalar : equation->iterations) scalars[scalar] = kUnknown;
    }
    if (const auto* update = std::get_if<Update>(&stage)) {
      for (const ScalarAssignment& assignment : update->scalars) scalars[assignment.scalar] = kUnknown;
    }
  });
}

}  // namespace

TangentStep::TangentStep(std::shared_ptr<const Problem> problem, double dt, const RunState* run,
                         TangentStep* actual)
    : problem_(std::move(problem)),
      run_(run),
      actual_(actual),
      start_{*problem_,
             run != nullptr ? run->files : [](const Component&, const Index3&) { return kUnknown; }, 0, dt,
             run != nullptr ? std::optional(run->near) : std::nullopt},
      step_{*problem_,
            [this](const Component& read, const Index3& cell) { return value_before_step(read, cell); },
            run != nullptr ? static_cast<double>(run->now.step) : kUnknown, dt, start_.estimate_near} {
  list_variables();
  start_fields();
  unroll(problem_->setup, false);
  after_setup_ = &values_.back();

  first_ = &next_values(step_);
  std::ranges::fill(first_->fields, FrozenValues::Definition());
  first_->time = run != nullptr ? run->now.time : kUnknown;
  std::vector<double>& scalars = first_->scalars;
  forget_scalars_set_by(problem_->step, scalars);
  for (std::size_t i = 0; run != nullptr && i < scalars.size(); ++i) {
    if (problem_->scalars[i].kind != Scalar::Kind::declared) continue;
    scalars[i] = actual != nullptr
                     ? for_other_dt(run->scalars[i], actual->after_setup_->scalars[i], scalars[i])
                     : run->scalars[i];
  }
  unroll(problem_->step, true);
}

void TangentStep::list_variables() {
  const std::vector<Field>& fields = problem_->fields;
  std::vector<const Term*> terms;
  for_each_stage(problem_->step, [&](const Stage& stage) {
    for (const TermPtr& term : terms_of(stage)) terms.push_back(term.get());
  });
  std::vector<int> past_levels(fields.size());
  for (const Term* part : parts_of(terms)) {
    if (const auto* read = std::get_if<term::FieldRead>(&part->node))
      past_levels[read->field] = std::max(past_levels[read->field], read->level);
  }
  for (int field = 0; field < std::ssize(fields); ++field) is_live_.push_back(writes(problem_->step, field));
  changes_ = is_live_;
  for (const Source& source : problem_->sources) changes_[source.field] = true;
  for (int field = 0; field < std::ssize(fields); ++field) {
    if (fields[field].feed) changes_[field] = true;
  }

  first_variable_.assign(fields.size(), -1);
  for (const bool scratch : {false, true}) {
    carried_ = static_cast<int>(variables_.size());
    for (int field = 0; field < std::ssize(fields); ++field) {
      if (!is_live_[field] || fields[field].scratch != scratch) continue;
      first_variable_[field] = static_cast<int>(variables_.size());
      for (int level = 0; level <= past_levels[field]; ++level) {
        for (int channel = 0; channel < fields[field].channels; ++channel)
          variables_.push_back({field, level, channel});
      }
    }
  }
}

// A field's formula reads only the fields before it, so all of them can stand at one point.
void TangentStep::start_fields() {
  FrozenValues& start =
      values_.emplace_back(start_, std::vector<FrozenValues::Definition>(), std::vector<double>(), 0);
  for (const Scalar& scalar : problem_->scalars) start.scalars.push_back(scalar.start);
  for (const Field& field : problem_->fields) {
    const auto* formula = std::get_if<TermPtr>(&field.init);
    start.fields.push_back({formula != nullptr ? formula->get() : nullptr, &start});
  }
}

double TangentStep::value_before_step(const Component& component, const Index3& cell) {
  const bool is_static = !changes_[component.field] && component.level == 0;
  if (run_ == nullptr) return is_static ? after_setup_->of(component, cell) : kUnknown;
  if (problem_->fields[component.field].scratch) return kUnknown;
  const double held = run_->fields(component, cell);
  if (actual_ == nullptr || !is_static) return held;
  return for_other_dt(held, actual_->after_setup_->of(component, cell), after_setup_->of(component, cell));
}

FrozenValues& TangentStep::next_values(FrozenValues::Setting& setting) {
  const FrozenValues& last = values_.back();
  return values_.emplace_back(setting, last.fields, last.scalars, last.time);
}

void TangentStep::unroll(const Stages& stages, bool in_step) {
  for (const Stage& stage : stages) {
    const auto* loop = std::get_if<Loop>(&stage);
    const std::optional<Index> passes = loop != nullptr && in_step ? passes_of(*loop) : std::nullopt;
    if (!passes) take(stage, in_step);
    for (Index pass = 0; pass < passes.value_or(0); ++pass) unroll(loop->body, true);
  }
}

std::optional<Index> TangentStep::passes_of(const Loop& loop) {
  const double count = loop.passes ? values_.back().of(*loop.passes) : static_cast<double>(loop.count);
  const Index room = (kMostStages - std::ssize(passes_)) / std::max<Index>(std::ssize(loop.body), 1);
  if (!loop.until && count <= static_cast<double>(room)) return static_cast<Index>(count);
  if (run_ == nullptr || loop.passes || room < kEstimatedPasses) return std::nullopt;
  return std::min(loop.count, kEstimatedPasses);
}

void TangentStep::take(const Stage& stage, bool in_step) {
  FrozenValues& before = values_.back();
  FrozenValues& after = next_values(in_step ? step_ : start_);
  Pass pass{&stage, &before, is_live_};
  // Within the step, a stored field stays frozen. That keeps a value from needing all the stages before it.
  const auto define = [&](int field, const Term* term) {
    if (in_step) is_live_[field] = term == nullptr || depends(pass, *term);
    const bool is_frozen = in_step && is_live_[field] && !problem_->fields[field].scratch;
    after.fields[field] =
        is_frozen ? FrozenValues::Definition() : FrozenValues::Definition{term, &before, term == nullptr};
  };
  if (const auto* update = std::get_if<Update>(&stage); update != nullptr && !update->box) {
    for (const auto& [field, value] : update->assignments) define(field, value.get());
    for (const auto& [scalar, value] : update->scalars) after.scalars[scalar] = before.of(*value);
    if (update->time) after.time = before.of(*update->time);
  } else {
    for (int field = 0; field < std::ssize(problem_->fields); ++field) {
      if (writes({&stage, 1}, field)) define(field, nullptr);
    }
    forget_scalars_set_by({&stage, 1}, after.scalars);
  }
  if (in_step) passes_.push_back(std::move(pass));
}

int TangentStep::variable_of(const Component& component) const {
  return first_variable_[component.field] + component.level * problem_->fields[component.field].channels +
         component.channel;
}

bool TangentStep::is_live(const Pass& pass, int field, int level) const {
  return level > 0 ? first_variable_[field] >= 0 : pass.is_live[field];
}

// A wave adds nothing to a sum over the grid, so a reduction counts as given.
bool TangentStep::depends(Pass& pass, const Term& term) {
  if (const auto known = pass.depends.find(&term); known != pass.depends.end()) return known->second;
  for (const Term* part : parts_of(term)) {
    const auto* read = std::get_if<term::FieldRead>(&part->node);
    const bool through_operand =
        !part->is<term::Reduction, term::Random>() &&
        std::ranges::any_of(part->operands, [&](const TermPtr& each) { return pass.depends[each.get()]; });
    pass.depends[part] = read != nullptr ? is_live(pass, read->field, read->level) : through_operand;
  }
  return pass.depends[&term];
}

// A bound on a new value, as in max(u + dt * lap(u), 0), clips a wave that has grown, and would hide its
// cause.
const Term& TangentStep::without_bounds(Pass& pass, const Term& term) {
  const auto* operation = std::get_if<term::Apply>(&term.node);
  if (run_ == nullptr || operation == nullptr || (operation->op != Op::min && operation->op != Op::max))
    return term;
  const bool first = depends(pass, *term.operands[0]), second = depends(pass, *term.operands[1]);
  return first == second ? term : without_bounds(pass, *term.operands[first ? 0 : 1]);
}

double TangentStep::derivative(Pass& pass, const Sample& sample, int operand) {
  const Term& term = *sample.term;
  const Op op = std::get<term::Apply>(term.node).op;
  // These have a constant slope between their jumps, yet are not linear.
  if ((op == Op::floor || op == Op::ceil || op == Op::round || op == Op::mod) && run_ == nullptr)
    return kUnknown;
  const auto [entry, is_new] = derivatives_.try_emplace({&term, operand});
  if (is_new) {
    const auto slope = times_derivative(TermPtr(problem_, &term), operand, 1);
    if (slope) entry->second = slope->term;
  }
  return entry->second ? pass.values->of(sample.of(*entry->second)) : 0;
}

// The chain rule.
const std::optional<Couplings>& TangentStep::row_of(Pass& pass, const Sample& sample, Rows& rows) {
  if (const auto known = rows.find(sample); known != rows.end()) return known->second;
  Effort& effort = step_.effort;
  Couplings sum;
  bool is_known = !effort.is_spent();
  const auto add_read = [&](const Component& read, const Index3& cell, double weight) {
    if (is_live(pass, read.field, read.level)) sum.push_back({variable_of(read), cell, weight});
  };
  const auto add_term = [&](const Sample& addend, double weight) {
    is_known &= (std::isfinite(weight) || run_ != nullptr) && std::ssize(sum) <= Effort::kMostWork;
    if (!is_known || weight == 0) return;
    const std::optional<Couplings>& row = row_of(pass, addend, rows);
    is_known = row && (row->empty() || std::isfinite(weight));  // as in sqrt(max(u, 0)^2), where u < 0
    if (!row) return;
    for (const Coupling& each : *row) sum.push_back({each.variable, each.cell, weight * each.weight});
  };
  const std::vector<TermPtr>& operands = sample.term->operands;
  ++effort.depth;
  if (!depends(pass, *sample.term)) {
    is_known = true;
  } else if (sample.term->is<term::Apply>()) {
    for (int i = 0; is_known && i < std::ssize(operands); ++i) {
      if (depends(pass, *operands[i])) add_term(sample.of(*operands[i]), derivative(pass, sample, i));
    }
  } else if (is_known && !for_each_addend(*problem_, sample, add_read, add_term)) {
    is_known = false;
  }
  --effort.depth;
  effort.work += 1 + std::ssize(sum) / 4;
  if (!is_known) return rows[sample];
  add_up_repeats(sum);
  return rows[sample] = std::move(sum);
}

CellJacobians TangentStep::at(const Index3& cell) {
  step_.effort = start_.effort = {};
  if (actual_ != nullptr) actual_->start_.effort = {};
  CellJacobians stages;
  for (Pass& pass : passes_) {
    std::vector<JacobianRow> stage;
    Rows rows;
    const auto row = [&](const Term& term, int channel) {
      return row_of(pass, Sample{nullptr, channel, cell}.of(term), rows);
    };
    if (const auto* update = std::get_if<Update>(pass.stage); update != nullptr && !update->box) {
      for (const auto& [field, value] : update->assignments) {
        for (int channel = 0; channel < problem_->fields[field].channels; ++channel)
          stage.push_back({variable_of({field, 0, channel}), row(without_bounds(pass, *value), channel)});
      }
    } else if (const auto* equation = std::get_if<Equation>(pass.stage)) {
      for (const auto& [field, left_side, right_side] : equation->parts) {
        for (int channel = 0; channel < problem_->fields[field].channels; ++channel) {
          std::optional<Couplings> sum = row(*left_side, channel);
          const std::optional<Couplings> right = row(*right_side, channel);
          if (sum && right) {
            for (const Coupling& each : *right) sum->push_back({each.variable, each.cell, -each.weight});
            add_up_repeats(*sum);
          }
          stage.push_back({variable_of({field, 0, channel}), right ? sum : std::nullopt, true});
        }
      }
    } else {
      for (int variable = 0; variable < std::ssize(variables_); ++variable) {
        const auto [field, level, channel] = variables_[variable];
        if (level == 0 && writes({pass.stage, 1}, field)) stage.push_back({variable, std::nullopt});
      }
    }
    if (!stage.empty()) stages.push_back(std::move(stage));
  }
  return stages;
}

}  // namespace fp64sim::stability
