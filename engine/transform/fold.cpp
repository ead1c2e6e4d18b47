#include "engine/transform/fold.hpp"

#include <unordered_map>
#include <utility>

#include "engine/ir/term_builder.hpp"

namespace fp64sim {
namespace {

// Every term is made anew, so that those which now are equal, as a * u and b * u may be, become one.
class Folder {
 public:
  void fold(Problem& problem) {
    for (Field& field : problem.fields) {
      fold(field.init);
      for (Initial& level : field.history) fold(level);
      for (auto& sides : field.faces) {
        for (Face& face : sides) fold_together({&face.value, &face.transfer});
      }
    }
    fold_together({&problem.time.formula});
    fold(problem.setup);
    fold(problem.before_dt);
    fold(problem.step);
    fold(problem.refresh.stages);
    for (Source& source : problem.sources) {
      if (auto* amount = std::get_if<TermPtr>(&source.amount)) fold_together({amount});
    }
    for (Routine& routine : problem.routines) fold(routine.stages);
    for (Problem& coarse : problem.coarse) fold(coarse);
    problem.params.clear();
  }

  void fold(Stages& stages) {
    for_each_stage(stages, [&](Stage& stage) { fold_together(terms_of(stage)); });
  }

  void fold_together(const std::vector<TermPtr*>& terms) {
    TermBuilder builder;
    for (TermPtr* term : terms) {
      if (*term) *term = folded(*term, builder);
    }
  }

 private:
  void fold(Initial& initial) {
    if (auto* formula = std::get_if<TermPtr>(&initial)) fold_together({formula});
  }

  TermPtr folded(const TermPtr& term, TermBuilder& builder) {
    if (const auto known = done_.find(term); known != done_.end()) return known->second;
    if (const std::vector<double>* values = term->value())
      return builder.make(term::Constant{*values}, {}, term->channels, term->where);
    std::vector<TermPtr> operands = term->operands;
    for (TermPtr& operand : operands) operand = folded(operand, builder);
    return done_[term] = builder.make(term->node, std::move(operands), term->channels, term->where);
  }

  std::unordered_map<TermPtr, TermPtr> done_;
};

}  // namespace

void fold_params(Problem& problem, Monitors& monitors) {
  Folder folder;
  folder.fold(problem);
  folder.fold(monitors.first_stages);
  std::vector<TermPtr*> terms{&monitors.stop_when};
  for (Monitor* monitor : monitors.all()) {
    folder.fold(monitor->before);
    terms.push_back(&monitor->value);
  }
  folder.fold_together(terms);
}

}  // namespace fp64sim
