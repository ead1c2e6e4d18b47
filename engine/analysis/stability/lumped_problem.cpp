#include "engine/analysis/stability/lumped_problem.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "engine/ir/algebra.hpp"

namespace fp64sim::stability {
namespace {

using algebra::Expression;

bool is_stepped(const Problem& problem, int scalar) {
  return problem.scalars[scalar].kind == Scalar::Kind::declared && writes_scalar(problem.step, scalar);
}

bool has_feedback(const Problem& problem) {
  for (int scalar = 0; scalar < std::ssize(problem.scalars); ++scalar) {
    if (is_stepped(problem, scalar)) return true;
  }
  return std::ranges::any_of(terms_in(problem.step),
                             [](const TermPtr& term) { return term->contains<term::Reduction>(); });
}

bool can_be_uniform(const Problem& problem) {
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    for (const auto& sides : problem.fields[field].faces) {
      for (const Face& face : sides) {
        const bool holds_level = face.rule == Rule::zero || face.rule == Rule::constant ||
                                 face.rule == Rule::dirichlet || face.rule == Rule::robin;
        if (holds_level && writes(problem.step, field)) return false;
      }
    }
  }
  return true;
}

class Lumper {
 public:
  explicit Lumper(Problem& problem) : problem_(problem) {
    for (int scalar = 0; scalar < std::ssize(problem.scalars); ++scalar) {
      if (!is_stepped(problem, scalar)) continue;
      fields_[scalar] = static_cast<int>(problem.fields.size());
      Field& field = problem.fields.emplace_back();
      field.name = problem.scalars[scalar].name;
      field.init = Expression(problem.scalars[scalar].start).term;
    }
  }

  void lump(Stage& stage) {
    for (TermPtr* term : terms_of(stage)) *term = lumped(*term);
    auto* update = std::get_if<Update>(&stage);
    if (update == nullptr) return;
    for (const auto& [scalar, value] : update->scalars) {
      if (fields_.contains(scalar)) update->assignments.push_back({fields_.at(scalar), value});
    }
    std::erase_if(update->scalars,
                  [&](const ScalarAssignment& each) { return fields_.contains(each.scalar); });
  }

 private:
  // A reduction over several channels stays, and so counts as given.
  TermPtr lumped(const TermPtr& whole) {
    return algebra::replaced(whole, [&](const TermPtr& term) -> TermPtr {
      if (const auto* read = std::get_if<term::ScalarRead>(&term->node))
        return fields_.contains(read->scalar) ? algebra::value_of(fields_.at(read->scalar)).term : nullptr;
      const auto* reduction = std::get_if<term::Reduction>(&term->node);
      if (reduction == nullptr || term->operands[0]->channels > 1) return nullptr;
      const auto [entry, is_new] = reductions_.try_emplace(term);
      if (is_new) {
        double count = 1;
        for (const Index length : problem_.grid.shape)
          count *= reduction->kind == ReductionKind::sum ? static_cast<double>(length) : 1;
        entry->second = (count * Expression(lumped(term->operands[0]))).term;
      }
      return entry->second;
    });
  }

  Problem& problem_;
  std::map<int, int> fields_;  // by scalar
  std::map<TermPtr, TermPtr> reductions_;
};

Problem lumped(Problem problem) {
  Lumper lumper(problem);
  for_each_stage(problem.step, [&](Stage& stage) { lumper.lump(stage); });
  return problem;
}

}  // namespace

std::optional<Problem> lumped_problem(const Problem& problem, double dt) {
  const StabilityWatch& watch = problem.stability.value();
  const std::shared_ptr<const Problem> written = watch.problem_at(dt);
  if (!written || !has_feedback(*written) || !can_be_uniform(*written)) return std::nullopt;
  Problem result = lumped(*written);
  result.time = problem.time;
  result.stability = watch;
  result.stability->problem_at = [problem_at = watch.problem_at](double other) {
    const std::shared_ptr<const Problem> found = problem_at(other);
    return found ? std::make_shared<const Problem>(lumped(*found)) : nullptr;
  };
  return result;
}

}  // namespace fp64sim::stability
