#include "engine/transform/adjoint/run_forms.hpp"

#include <unordered_map>
#include <utility>

#include "engine/ir/algebra.hpp"

namespace fp64sim {
namespace {

Term::Node mark_of_two_forms() { return term::Param{"{as differentiated}", {{1}}}; }

// A term without the mark stays the same object, since stages know their copies by that.
class RunForms {
 public:
  TermPtr of(const TermPtr& term) {
    if (!term || !term->contains<term::Param>()) return term;
    if (const auto known = done_.find(term); known != done_.end()) return known->second;
    if (term->operands.size() == 3 && term->operands[0]->node == mark_) return of(term->operands[2]);
    std::vector<TermPtr> operands = term->operands;
    for (TermPtr& operand : operands) operand = of(operand);
    return done_[term] = operands == term->operands ? term
                                                    : TermBuilder().make(term->node, std::move(operands),
                                                                         term->channels, term->where);
  }

  void rewrite(Stages& stages) {
    for_each_stage(stages, [&](Stage& stage) {
      for (TermPtr* term : terms_of(stage)) *term = of(*term);
    });
  }

 private:
  Term::Node mark_ = mark_of_two_forms();
  std::unordered_map<TermPtr, TermPtr> done_;
};

}  // namespace

TermPtr with_two_forms(const TermPtr& general, const TermPtr& as_run) {
  return algebra::make_term(term::Apply{Op::where},
                            {algebra::make_term(mark_of_two_forms()), general, as_run}, as_run->channels,
                            as_run->where);
}

TermPtr in_run_form(const TermPtr& term) { return RunForms().of(term); }

void keep_run_forms(Problem& problem, Monitors& monitors) {
  if (!problem.gradient) return;
  RunForms forms;
  for (Stages* stages :
       {&problem.setup, &problem.before_dt, &problem.step, &problem.refresh.stages, &monitors.first_stages})
    forms.rewrite(*stages);
  for (Routine& routine : problem.routines) forms.rewrite(routine.stages);
  problem.time.formula = forms.of(problem.time.formula);
  for (Monitor* monitor : monitors.all()) {
    forms.rewrite(monitor->before);
    monitor->value = forms.of(monitor->value);
  }
}

}  // namespace fp64sim
