#include "engine/analysis/linear_step.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include "engine/ir/reads.hpp"

namespace fp64sim {
namespace {

constexpr std::size_t kMostTaps = 100'000;

// Takes the step's expression apart into reads of the field, each with the product of the factors above it.
class Expansion {
 public:
  using Evaluate = std::function<Column(const Term& factor)>;

  Expansion(const Assignment& step, std::size_t cells, Evaluate evaluate)
      : field_(step.field), evaluate_(std::move(evaluate)) {
    find_dependents(*step.value);
    is_linear = add(*step.value, Column(cells, 1));
  }

  bool is_linear;
  std::vector<const term::FieldRead*> reads;
  std::vector<Column> coefficients;

 private:
  bool find_dependents(const Term& term) {
    const auto* read = std::get_if<term::FieldRead>(&term.node);
    bool depends = read != nullptr && read->field == field_;
    for (const TermPtr& operand : term.operands) depends = find_dependents(*operand) || depends;
    if (depends) dependents_.insert(&term);
    return depends;
  }

  bool add(const Term& term, const Column& coefficient) {
    if (!dependents_.contains(&term)) return true;
    if (const auto* read = std::get_if<term::FieldRead>(&term.node)) {
      reads.push_back(read);
      coefficients.push_back(coefficient);
      return true;
    }
    const auto* operation = std::get_if<term::Apply>(&term.node);
    if (operation == nullptr) return false;
    const Term& left = *term.operands.front();
    const Term& right = *term.operands.back();
    switch (operation->op) {
      case Op::negate:
        return add(left, combined(Op::negate, coefficient, coefficient));
      case Op::add:
        return add(left, coefficient) && add(right, coefficient);
      case Op::subtract:
        return add(left, coefficient) && add(right, combined(Op::negate, coefficient, coefficient));
      case Op::multiply:
        return dependents_.contains(&left) ? add_scaled(left, Op::multiply, right, coefficient)
                                           : add_scaled(right, Op::multiply, left, coefficient);
      case Op::divide:
        return add_scaled(left, Op::divide, right, coefficient);
      case Op::where:
        return add_branches(left, *term.operands[1], right, coefficient);
      default:
        return false;
    }
  }

  bool add_scaled(const Term& term, Op op, const Term& factor, const Column& coefficient) {
    const Column values = values_of(factor);
    return !values.empty() && add(term, combined(op, coefficient, values));
  }

  bool add_branches(const Term& condition, const Term& then, const Term& otherwise,
                    const Column& coefficient) {
    const Column holds = values_of(condition);
    if (holds.empty()) return false;
    for (const bool taken_if : {true, false}) {
      const std::size_t first = coefficients.size();
      if (!add(taken_if ? then : otherwise, coefficient)) return false;
      // Set afterwards, since the branch that is not taken may divide by 0 or read NaN.
      for (Column& column : std::span(coefficients).subspan(first)) {
        for (std::size_t i = 0; i < holds.size(); ++i)
          column[i] = (holds[i] != 0) == taken_if ? column[i] : 0;
      }
    }
    return true;
  }

  Column values_of(const Term& factor) const {
    return dependents_.contains(&factor) ? Column() : evaluate_(factor);
  }

  static Column combined(Op op, const Column& a, const Column& b) {
    Column results(a.size());
    apply(op, a.data(), b.data(), b.data(), results);
    return results;
  }

  int field_;
  Evaluate evaluate_;
  std::set<const Term*> dependents_;  // the terms that read the field
};

Expansion expand(const Assignment& step, StaticValues& values, std::size_t cells) {
  return {step, cells, [&](const Term& factor) {
            std::vector<Column> channels = values.of(factor);
            return channels.empty() ? Column() : std::move(channels[0]);
          }};
}

std::vector<WeightedOffset> taps_of(const Stencil& stencil, const Index3& shift) {
  std::vector<WeightedOffset> taps;
  const Index3& shape = stencil.shape;
  for (Index i = 0; i < product(shape); ++i) {
    const Index3 tap{i / shape[kX] / shape[kY], i / shape[kX] % shape[kY], i % shape[kX]};
    if (stencil.weight(tap) != 0) taps.push_back({stencil.offset(tap) + shift, stencil.weight(tap)});
  }
  return taps;
}

// Whether a coefficient can be known does not depend on the values in the files.
CellSamples any_cell(const Problem& problem) {
  CellSamples sample{{Index3{}}, {}};
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    const auto* file = std::get_if<std::shared_ptr<const ArraySource>>(&problem.fields[field].init);
    if (file != nullptr) sample.from_files[field].assign((*file)->channels(), Column{1});
  }
  return sample;
}

}  // namespace

std::optional<LinearStep> LinearStep::of(const Problem& problem) {
  if (problem.step.size() != 1 || problem.step[0].assignments.size() != 1) return std::nullopt;
  const auto& [field, value] = problem.step[0].assignments[0];
  if (problem.fields[field].channels != 1 || problem.time.varies) return std::nullopt;
  LinearStep step(problem, {field, expanded_reads(problem, value, field)});
  if (!step.assignment_.value) return std::nullopt;
  const Expansion form(step.assignment_, 1, [&](const Term& factor) {
    step.factors_.push_back(&factor);
    return Column{1};
  });
  if (!form.is_linear) return std::nullopt;

  const Stencil own_cell{.name = "", .weights = {1}, .factors = {}};
  std::size_t taps = 0;
  for (const term::FieldRead* read : form.reads) {
    const Stencil& stencil = read->stencil ? problem.stencils[*read->stencil] : own_cell;
    taps += product(stencil.shape);
    if (read->level > 1 || stencil.inputs > 1 || taps > kMostTaps) return std::nullopt;
    step.reads_.push_back({read->level, taps_of(stencil, read->reads[0].shift)});
  }

  step.fields_needed_ = fields_behind(problem, step.factors_);
  const CellSamples sample = any_cell(problem);
  StaticValues values(problem, step.fields_needed_, sample);
  if (!expand(step.assignment_, values, 1).is_linear) return std::nullopt;
  step.operations_ = values.operations() + std::ssize(step.reads_);
  return step;
}

std::vector<Column> LinearStep::coefficients(const CellSamples& samples) const {
  StaticValues values(*problem_, fields_needed_, samples);
  return expand(assignment_, values, samples.cells.size()).coefficients;
}

bool LinearStep::has_constant_coefficients() const {
  return std::ranges::all_of(
      factors_, [](const Term* factor) { return std::holds_alternative<term::Constant>(factor->node); });
}

}  // namespace fp64sim
