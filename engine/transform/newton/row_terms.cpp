#include "engine/transform/newton/row_terms.hpp"

#include <cmath>
#include <span>
#include <utility>

#include "engine/analysis/linearisation.hpp"
#include "engine/analysis/single_reads.hpp"
#include "engine/core/limits.hpp"
#include "engine/ir/derivatives.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::newton {
namespace {

using namespace writing;
using algebra::make_term;

constexpr std::size_t kMostReadsOfPart = 4096;

const term::FieldRead* read_of(const Term& term, const std::set<int>& fields) {
  const auto* read = std::get_if<term::FieldRead>(&term.node);
  return read != nullptr && read->level == 0 && fields.contains(read->field) ? read : nullptr;
}

Op op_of(const Term& term) { return std::get<term::Apply>(term.node).op; }

// The same read of the field that stands in for its own. Null for any other term.
TermPtr redirected(const TermPtr& term, const StandIns& stand_ins) {
  const auto* read = std::get_if<term::FieldRead>(&term->node);
  if (read == nullptr || read->level != 0 || !stand_ins.contains(read->field)) return nullptr;
  term::FieldRead other = *read;
  other.field = stand_ins.at(read->field);
  return make_term(std::move(other), {}, term->channels, term->where);
}

Expression balanced_sum(std::span<const Expression> terms) {
  if (terms.size() <= 1) return terms.empty() ? 0.0 : terms.front();
  return balanced_sum(terms.first(terms.size() / 2)) + balanced_sum(terms.subspan(terms.size() / 2));
}

Expression taps_in_differences(const Stencil& stencil, const ChannelPair& pair, const Expression& operand) {
  std::map<double, std::vector<Expression>> by_weight;
  double sum = 0, size = 0;
  for (Index number = 0; number < product(stencil.shape); ++number) {
    const Index3 tap = cell_at(number, stencil.shape);
    const double weight = stencil.weight(tap, pair);
    sum += weight;
    size += std::abs(weight);
    if (weight == 0 || stencil.offset(tap) == Index3{}) continue;
    const Expression there =
        make_term(term::Shifted{stencil.offset(tap)}, {operand.term}, operand.term->channels);
    by_weight[weight].push_back(there - operand);
  }
  std::vector<Expression> terms;
  for (const auto& [weight, differences] : by_weight) terms.push_back(weight * balanced_sum(differences));
  if (terms.empty() || std::abs(sum) > 1e-13 * size) terms.push_back(sum * operand);
  return balanced_sum(terms);
}

TermPtr kernel_in_differences(const Stencil& stencil, const TermPtr& operand) {
  if (!stencil.mixes_channels) return taps_in_differences(stencil, {}, operand).term;
  std::vector<TermPtr> outputs;
  for (int output = 0; output < stencil.outputs; ++output) {
    std::vector<Expression> inputs;
    inputs.reserve(stencil.inputs);
    for (int input = 0; input < stencil.inputs; ++input)
      inputs.push_back(
          taps_in_differences(stencil, {input, output}, make_term(term::Picked{{input}}, {operand})));
    outputs.push_back(balanced_sum(inputs).term);
  }
  return make_term(term::Stack{}, std::move(outputs), stencil.outputs);
}

bool is_whole_power(const Term& term) {
  const std::optional<double> exponent =
      op_of(term) == Op::pow ? Expression(term.operands[1]).number() : std::nullopt;
  return exponent && is_whole(*exponent);
}

bool is_costly(const Expression& slope) {
  int divisions = 0;
  for (const Term* part : parts_of(*slope.term)) {
    if (!part->is<term::Apply>() || !part->contains<term::FieldRead>()) continue;
    if (is_transcendental(op_of(*part)) && !is_whole_power(*part)) return true;
    if (reads_table(op_of(*part))) return true;
    if (op_of(*part) == Op::divide || op_of(*part) == Op::sqrt) ++divisions;
  }
  return divisions > 1;
}

Expression finite_or_zero(const Expression& value) { return where(size_of(value) < HUGE_VAL, value, 0); }

// A root's slope is infinite at 0, where its value is not. It counts as 0 there, which is right for such
// terms as sqrt(max(u, 0)) and g * sqrt(g^2).
std::optional<Expression> times_finite_slope(const TermPtr& term, int operand, const Expression& change) {
  const Op op = op_of(*term);
  const bool may_be_infinite = op == Op::sqrt || op == Op::cbrt || op == Op::asin || op == Op::acos ||
                               op == Op::acosh || op == Op::atan2 ||
                               (op == Op::pow && !is_whole_power(*term));
  if (!may_be_infinite) return times_derivative(term, operand, change);
  return change * finite_or_zero(times_derivative(term, operand, 1).value());
}

// These leave out what a number settles.
Expression one_of(const Expression& a, const Expression& b) {
  if (a.number()) return a.number() != 0.0 ? 1.0 : b;
  if (b.number()) return one_of(b, a);
  return a.term == b.term ? a : either(a, b);
}

Expression each_of(const Expression& a, const Expression& b) {
  if (a.number()) return a.number() != 0.0 ? b : 0.0;
  if (b.number()) return each_of(b, a);
  return a.term == b.term ? a : both(a, b);
}

Expression chosen_by(const Expression& condition, const Expression& a, const Expression& b) {
  return a.number() && a.number() == b.number() ? a : where(condition, a, b);
}

Expression is_not_zero(const Expression& value) { return applied(Op::not_equal, {value, 0}); }

}  // namespace

TermPtr with_kernels_in_differences(const Problem& problem, const TermPtr& whole,
                                    const std::set<int>& fields) {
  const auto fits = [&](int number) {
    const Stencil& stencil = problem.stencils[number];
    return stencil.lists.empty() &&
           product(stencil.shape) * stencil.inputs * stencil.outputs < limits::kNodes;
  };
  return algebra::replaced(whole, [&](const TermPtr& term) -> TermPtr {
    if (const auto* kernel = std::get_if<term::Convolved>(&term->node)) {
      if (!fits(kernel->stencil) || !reads_any(*term, fields)) return term;
      return kernel_in_differences(problem.stencils[kernel->stencil],
                                   with_kernels_in_differences(problem, term->operands[0], fields));
    }
    const term::FieldRead* read = read_of(*term, fields);
    if (read == nullptr || !read->stencil || !fits(*read->stencil)) return nullptr;
    const auto channels = static_cast<int>(read->reads.size());
    return kernel_in_differences(
        problem.stencils[*read->stencil],
        make_term(term::FieldRead{read->field, 0, read->reads, {}}, {}, channels, term->where));
  });
}

bool reads_any(const Term& term, const std::set<int>& fields) {
  return any_part(term, [&](const Term& part) { return read_of(part, fields) != nullptr; });
}

RowTerms::RowTerms(const Problem& problem, const TermPtr& imbalance, int channel, std::set<int> unknowns)
    : problem_(problem),
      unknowns_(std::move(unknowns)),
      row_(with_single_reads(problem, with_kernels_in_differences(problem, imbalance, unknowns_), unknowns_,
                             channel)) {
  if (!row_) {
    throw ConfigError(imbalance->where, "this equation is too large to solve",
                      "use narrower kernels, or store a part that reads no unknown in a field");
  }
  for (const Term* part : parts_of(*row_)) {
    if (const term::FieldRead* read = read_of(*part, unknowns_)) {
      readers_.insert(part);
      if (read->stencil || read->reads[0].shift != Index3{}) far_parts_.insert(part);
    }
    for (const TermPtr& operand : part->operands) {
      if (varies(operand)) readers_.insert(part);
      if (far_parts_.contains(operand.get())) far_parts_.insert(part);
    }
    if (!readers_.contains(part) || (part->is<term::Apply, term::FieldRead>() && part->channels == 1))
      continue;
    if (part->is<term::Random>())
      throw ConfigError(part->where, "an unknown cannot be the seed of random numbers");
    throw ConfigError(part->where, "this kernel is too large for an equation", "use a narrower one");
  }
}

bool RowTerms::is_linear(const TermPtr& term) const {
  const auto row =
      linearise(problem_, term, {.fields = unknowns_, .only_linear = true, .most_reads = kMostReadsOfPart});
  return row && !row->nonlinear;
}

Expression RowTerms::value(const StandIns& lowered) const {
  return algebra::replaced(row_, [&](const TermPtr& term) -> TermPtr {
    if (!varies(term)) return term;
    if (!term->is<term::Apply>() || op_of(*term) != Op::subtract) return nullptr;
    const term::FieldRead *a = read_of(*term->operands[0], unknowns_),
                          *b = read_of(*term->operands[1], unknowns_);
    if (a == nullptr || b == nullptr || a->stencil || b->stencil || !lowered.contains(a->field) ||
        a->field != b->field || a->reads[0].channel != b->reads[0].channel)
      return nullptr;
    return (Expression(redirected(term->operands[0], lowered)) - redirected(term->operands[1], lowered)).term;
  });
}

std::optional<Expression> RowTerms::tangent(const StandIns& steps, const Store& store) {
  return change_of(row_, steps, store);
}

// The chain rule. It keeps the equation's own grouping, from which the linear solver learns of its fluxes.
std::optional<Expression> RowTerms::change_of(const TermPtr& term, const StandIns& steps,
                                              const Store& store) {
  if (!varies(term)) return std::nullopt;
  if (term->is<term::FieldRead>()) return redirected(term, steps);
  auto& known = changes_[store ? 1 : 0];
  if (const auto found = known.find(term); found != known.end()) return found->second;
  std::optional<Expression> sum;
  const auto add = [&](const Expression& more) { sum = sum ? *sum + more : more; };
  if (store && !far_parts_.contains(term.get())) {
    const std::optional<Expression> change = change_of(term, steps, {});
    if (!change || is_linear(term)) return known[term] = change;
    Variables variables{.fields = {}, .most_reads = kMostReadsOfPart};
    for (const auto& entry : steps) variables.fields.insert(entry.second);
    const Linearisation row = linearise(problem_, change->term, variables).value();
    for (const auto& [read, slope] : row.coefficients)
      add((is_costly(slope) ? store(finite_or_zero(slope)) : slope) * make_term(read));
    return known[term] = sum;
  }
  for (int which = 0; which < std::ssize(term->operands); ++which) {
    if (!times_derivative(term, which, 1)) continue;
    if (const std::optional<Expression> change = change_of(term->operands[which], steps, store))
      add(times_finite_slope(term, which, *change).value());
  }
  return known[term] = sum;
}

Expression RowTerms::rounding() { return rounding_of(row_); }

// Wilkinson's running bound: each operation rounds its result, and passes on its operands' errors.
Expression RowTerms::rounding_of(const TermPtr& term) {
  if (const auto found = roundings_.find(term); found != roundings_.end()) return found->second;
  Expression sum = size_of(term);
  for (int which = 0; varies(term) && which < std::ssize(term->operands); ++which) {
    if (!varies(term->operands[which])) continue;
    if (const auto passed = times_finite_slope(term, which, rounding_of(term->operands[which])))
      sum = sum + size_of(*passed);
  }
  return roundings_[term] = sum.term;
}

Expression RowTerms::involves_unknowns() { return involvement_of(row_); }

Expression RowTerms::involvement_of(const TermPtr& term) {
  if (!varies(term)) return 0;
  if (term->is<term::FieldRead>()) return 1;
  if (const auto found = involvements_.find(term); found != involvements_.end()) return found->second;
  const std::vector<TermPtr>& operands = term->operands;
  const auto part = [&](int which) { return involvement_of(operands[which]); };
  const auto may_count = [&](int which) { return one_of(part(which), is_not_zero(operands[which])); };
  Expression result = 0;
  for (const TermPtr& operand : operands) result = one_of(result, involvement_of(operand));
  if (op_of(*term) == Op::multiply) result = each_of(result, each_of(may_count(0), may_count(1)));
  if (op_of(*term) == Op::divide) result = each_of(result, may_count(0));
  if (op_of(*term) == Op::where) result = one_of(part(0), chosen_by(operands[0], part(1), part(2)));
  return involvements_[term] = result.term;
}

Expression RowTerms::crosses_pole(const StandIns& bases) { return crossing_of(row_, bases); }

Expression RowTerms::crossing_of(const TermPtr& term, const StandIns& bases) {
  if (!varies(term) || term->is<term::FieldRead>()) return 0;
  if (const auto found = crossings_.find(term); found != crossings_.end()) return found->second;
  const std::vector<TermPtr>& operands = term->operands;
  Expression result = 0;
  if (op_of(*term) == Op::where) {
    result = chosen_by(operands[0], crossing_of(operands[1], bases), crossing_of(operands[2], bases));
  } else {
    for (const TermPtr& operand : operands) result = one_of(result, crossing_of(operand, bases));
  }
  if (op_of(*term) == Op::divide) result = one_of(result, has_pole(operands[0], operands[1], bases));
  if (op_of(*term) == Op::pow && Expression(operands[1]).number().value_or(0) < 0)
    result = one_of(result, has_pole(Expression(1.0).term, operands[0], bases));
  return crossings_[term] = result.term;
}

// Where the divisor passes 0, what it divides may do so too, as in sin(u) / u.
Expression RowTerms::has_pole(const TermPtr& above, const TermPtr& below, const StandIns& bases) const {
  if (!varies(below) || !is_linear(below)) return 0;
  const auto at_base = [&](const TermPtr& term) {
    return Expression(algebra::replaced(term, [&](const TermPtr& part) { return redirected(part, bases); }));
  };
  const Expression before = at_base(below), share = before / (before - below);
  const Expression at_zero = algebra::replaced(above, [&](const TermPtr& part) -> TermPtr {
    const TermPtr base = redirected(part, bases);
    return base ? (base + share * (Expression(part) - base)).term : nullptr;
  });
  return both(applied(Op::sign, {before}) * below < 0,
              1e-12 * (size_of(at_base(above)) + size_of(above)) < size_of(at_zero));
}

}  // namespace fp64sim::newton
