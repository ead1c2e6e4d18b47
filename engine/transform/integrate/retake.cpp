#include "engine/transform/integrate/retake.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/ir/reads.hpp"
#include "engine/transform/adjoint/run_forms.hpp"
#include "engine/transform/integrate/disturbances.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::integrate {
namespace {

using namespace writing;

constexpr double kExcessToRetake = 1.25;
constexpr std::string_view kKeepsOwnResults = "whether a retake's results give way";

// Whether something in each step may disturb it anew, so that a disturbance has only one dt to die away.
bool is_kicked(const Problem& problem, const Integration& integration, std::span<const Stage> others) {
  const auto is_set_by_others = [&](const Term& part) {
    if (const auto* read = std::get_if<term::FieldRead>(&part.node)) {
      const Field& field = problem.fields[read->field];
      return read->level > 0 || field.feed || (!field.hidden && writes(others, read->field));
    }
    const auto* read = std::get_if<term::ScalarRead>(&part.node);
    if (read == nullptr) return part.is<term::StepNumber, term::Random>();
    return problem.scalars[read->scalar].kind == Scalar::Kind::declared &&
           writes_scalar(others, read->scalar);
  };
  return std::ranges::any_of(terms_with_walls(problem, integration),
                             [&](const TermPtr& term) { return any_part(*term, is_set_by_others); });
}

// A function of the time that no polynomial follows, such as the sine in a * sin(t). The solution shows
// nothing of it while `a` is 0.
bool is_forcing(const Term& part) {
  constexpr std::array kPolynomial{Op::negate, Op::add, Op::subtract, Op::multiply, Op::where};
  const auto* apply = std::get_if<term::Apply>(&part.node);
  if (apply == nullptr || !part.contains<term::Time>() ||
      part.contains<term::FieldRead, term::Reduction, term::Random>())
    return false;
  return apply->op == Op::divide ? part.operands[1]->contains<term::Time>()
                                 : std::ranges::count(kPolynomial, apply->op) == 0;
}

bool counts_in(const Stages& stages, int scalar) {
  bool found = false;
  for_each_stage(stages, [&](const Stage& stage) {
    if (const auto* loop = std::get_if<Loop>(&stage)) found |= loop->ran_out == scalar;
    if (const auto* equation = std::get_if<Equation>(&stage))
      found |= std::ranges::count(equation->iterations, scalar) > 0;
  });
  return found;
}

}  // namespace

std::vector<TermPtr> terms_with_walls(const Problem& problem, const Integration& integration) {
  const std::vector<TermPtr> own = terms_in(Stages{integration});
  std::vector<TermPtr> terms = own;
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    if (!reads_level(own, field, 0)) continue;
    for (const auto& sides : problem.fields[field].faces) {
      for (const Face& face : sides) terms.insert(terms.end(), {face.value, face.transfer});
    }
  }
  std::erase(terms, nullptr);
  return terms;
}

Retake::Retake(Substep& substep, std::span<const Stage> others, int first_own_scalar)
    : substep_(substep), problem_(substep.problem), first_own_scalar_(first_own_scalar) {
  substep.is_retaken = held_scalar(problem_);
  keeps_own_results_ = new_scalar(problem_, {std::string(kKeepsOwnResults), 1, Scalar::Kind::temporary});
  const Expression dt = time_step(problem_);
  age_ = is_kicked(problem_, substep.integration, others) ? dt : substep.start_time + dt;
  std::set<TermPtr> seen;
  for (const TermPtr& whole : terms_with_walls(problem_, substep.integration)) {
    algebra::replaced(whole, [&](const TermPtr& part) -> TermPtr {
      if (is_forcing(*part) && seen.insert(part).second) forcings_.emplace_back(part, held_scalar(problem_));
      return part->contains<term::Time>() ? nullptr : part;
    });
  }
}

// The far tail of a pulse does not count.
void Retake::begin_step(Update& stage) const {
  set(stage, substep_.is_retaken, 0);
  for (const auto& [forcing, largest] : forcings_)
    set(stage, largest, std::get<term::Apply>(forcing->node).op == Op::exp ? 1e-3 : 0);
}

void Retake::begin_pass(Update& stage) const { set(stage, is_called_for_, 0); }

// The fourth divided difference of sin(w t) is (w h)^4 / 24 of its size. The times are uneven, so that no
// period fits them. A jump counts by the share of dt in which it is missed.
Stages Retake::measure_forcings() const {
  constexpr std::array kFractions{0.0, 0.2360679774997897, 0.5278640450004206, 0.7082039324993691, 1.0};
  Update sizes, verdict;
  Expression roughest = 0;
  for (const auto& each : forcings_) {
    Expression difference = 0, size = 0;
    for (const double fraction : kFractions) {
      double weight = 24;
      for (const double other : kFractions) weight /= other == fraction ? 1 : fraction - other;
      const Expression value = algebra::replaced(each.first, [&](const TermPtr& part) {
        return part->is<term::Time>() ? substep_.time_at(fraction) : nullptr;
      });
      const Expression finite = where(size_of(value) < kHuge, value, 0);
      difference = added(difference, weight * finite);
      size = larger(size, size_of(finite));
    }
    set(sizes, each.second, larger(each.second, greatest_anywhere(size)));
    roughest =
        larger(roughest, ratio(kept(problem_, sizes, greatest_anywhere(size_of(difference))), each.second));
  }
  const Expression share = smaller(1e3 * substep_.size / time_step(problem_), 1);
  set(verdict, excess_,
      applied(Op::pow, {share * roughest, 0.25}) / (2 * longest_turn(substep_.integration)));
  Stages stages;
  add_unless_empty(stages, sizes);
  stages.emplace_back(std::move(verdict));
  return stages;
}

Expression Retake::measure(const EmbeddedPair& pair, const std::optional<Jacobian>& jacobian,
                           Stages& stages) {
  was_hasty_ = pair.was_hasty;
  Stages body = measure_forcings();
  append(body, measure_disturbances(substep_, pair, jacobian, age_, excess_));
  set(add_update(stages), excess_, 0);
  stages.emplace_back(Conditional{opposite(is_called_for_).term, std::move(body)});
  return where(substep_.is_retaken, excess_, 0);
}

void Retake::note_verdict(Update& stage, const Expression& is_kept) const {
  const Expression is_unfit = both(is_kept, either(kExcessToRetake < excess_, was_hasty_));
  set(stage, is_called_for_, both(opposite(substep_.is_retaken), either(is_called_for_, is_unfit)));
}

void Retake::set_aside(Stages& pass, const Expression& is_last_pass) {
  std::vector<Variable> results;
  for (int field = 0; field < std::ssize(problem_.fields); ++field) {
    if (!problem_.fields[field].hidden && writes(pass, field))
      results.push_back(Variable::of_field(problem_, field));
  }
  for (int scalar = 0; scalar < std::ssize(problem_.scalars); ++scalar) {
    const bool lasts = scalar < first_own_scalar_ || problem_.scalars[scalar].kind != Scalar::Kind::temporary;
    if (lasts && (writes_scalar(pass, scalar) || counts_in(pass, scalar)))
      results.push_back(Variable::of_scalar(problem_, scalar));
  }
  Update copies;
  for (const Variable& result : results) {
    const Variable aside = result.companion(problem_, "own result");
    aside.set(copies, result);
    result.set(putting_back_, with_two_forms(result.term, aside.term));
  }
  set(copies, substep_.is_retaken, 1);
  set(copies, is_last_pass, 0);
  pass.emplace_back(Conditional{both(is_last_pass, is_called_for_).term, {std::move(copies)}});
}

Stage Retake::put_back() const {
  return Conditional{both(substep_.is_retaken, keeps_own_results_).term, {putting_back_}};
}

void follow_retakes(Problem& problem) {
  for (Scalar& scalar : problem.scalars) {
    if (scalar.name == kKeepsOwnResults) scalar.start = 0;
  }
}

}  // namespace fp64sim::integrate
