#include "engine/transform/solve/linear_operator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "engine/analysis/linearisation.hpp"
#include "engine/core/wording.hpp"
#include "engine/transform/solve/difference_form.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using algebra::applied;
using algebra::Expression;

constexpr std::size_t kMostNeighbours = 512;

// Values with one coefficient are added before they are multiplied.
template <class ValueAt>
Expression weighted_sum(const std::map<Index3, Expression>& coefficients, const ValueAt& value_at) {
  std::map<double, std::pair<Expression, Expression>> alike;  // the coefficient, and the values' sum
  Expression total = 0;
  for (const auto& [offset, coefficient] : coefficients) {
    const Expression value = value_at(offset);
    if (const std::optional<double> number = coefficient.number(); number && !std::isnan(*number)) {
      const auto [entry, is_new] = alike.try_emplace(*number, coefficient, value);
      if (!is_new) entry->second.second = entry->second.second + value;
    } else {
      total = total + coefficient * value;
    }
  }
  for (const auto& [number, group] : alike) total = total + group.first * group.second;
  return total;
}

// A face's conductance comes as where(open, h, 0) for one of its cells and where(open, h * -1, 0) for the
// other. With the sign outside, both are one value, which needs storing once. Only the sign of a 0 changes,
// and only where it is multiplied and added.
class SignLifter {
 public:
  TermPtr lift(const TermPtr& term) {
    if (const auto known = done_.find(term); known != done_.end()) return known->second;
    const auto* apply = std::get_if<term::Apply>(&term->node);
    if (apply == nullptr || term->value() != nullptr) return term;
    return done_[term] = lift(term, apply->op);
  }

 private:
  TermPtr lift(const TermPtr& term, Op op) {
    const std::vector<TermPtr>& given = term->operands;
    if (op == Op::where && Expression(given[2]).number() == 0.0) {
      if (const TermPtr size = without_minus(*given[1]))
        return (-algebra::where(given[0], size, given[2])).term;
    }
    if (op != Op::add && op != Op::subtract && op != Op::negate && op != Op::multiply && op != Op::where)
      return term;
    std::vector<TermPtr> lifted = given;
    for (std::size_t i = op == Op::where ? 1 : 0; i < given.size(); ++i) lifted[i] = lift(given[i]);
    return lifted == given ? term : algebra::make_term(term->node, lifted, term->channels, term->where);
  }

  static TermPtr without_minus(const Term& term) {
    const auto* apply = std::get_if<term::Apply>(&term.node);
    if (apply == nullptr || apply->op != Op::multiply) return nullptr;
    for (const int side : {0, 1}) {
      if (Expression(term.operands[side]).number() == -1.0) return term.operands[1 - side];
    }
    return nullptr;
  }

  std::unordered_map<TermPtr, TermPtr> done_;
};

}  // namespace

bool differs_by_cell(const Expression& value) {
  return value.term->contains<term::FieldRead, term::Coordinate, term::CellIndex, term::Random>();
}

bool reads_any(const Term& term, const std::vector<int>& fields) {
  return any_part(term, [&](const Term& part) {
    const auto* read = std::get_if<term::FieldRead>(&part.node);
    return read != nullptr && read->level == 0 && std::ranges::count(fields, read->field) > 0;
  });
}

LinearOperator LinearOperator::of(const Problem& problem, const TermPtr& term, int unknown) {
  return blocks_of(problem, term, {unknown}).front();
}

std::vector<LinearOperator> LinearOperator::blocks_of(const Problem& problem, const TermPtr& term,
                                                      const std::vector<int>& unknowns) {
  const std::optional<Linearisation> row = linearise(
      problem, term,
      {.fields = {unknowns.begin(), unknowns.end()}, .only_linear = true, .most_reads = kMostNeighbours});
  const auto is_at_fault = [&](int field) {
    return reads_any(row && row->nonlinear ? *row->nonlinear : *term, {field});
  };
  const auto at_fault = std::ranges::find_if(unknowns, is_at_fault);
  const std::string& name = problem.fields[at_fault != unknowns.end() ? *at_fault : unknowns.front()].name;
  if (!row) {
    throw ConfigError(
        term->where,
        fmt::format("this equation is too large to solve: the limit is {} cells of {} for each cell",
                    kMostNeighbours, in_quotes(name)),
        "use narrower kernels, or store a part that does not read it in a field");
  }
  if (row->nonlinear) {  // the pass `newton` has taken all that has a derivative
    throw ConfigError(row->nonlinear->where, fmt::format("this cannot be solved for {}: {}", in_quotes(name),
                                                         row->nonlinear->is<term::Random>()
                                                             ? "it is the seed here"
                                                             : "this kernel mixes it with other channels"));
  }
  std::vector<LinearOperator> blocks;
  SignLifter signs;
  for (const int unknown : unknowns) {
    LinearOperator& block = blocks.emplace_back();
    for (const auto& [read, coefficient] : row->coefficients) {
      if (read.field == unknown && coefficient.number() != 0.0)
        block.coefficients.emplace(read.reads[0].shift, signs.lift(coefficient.term));
    }
    if (!block.empty())
      block.sum = in_differences(problem, term, unknown, [](const Index3&) { return 0.0; }).row_sum;
  }
  return blocks;
}

Expression LinearOperator::applied_to(int field) const {
  return weighted_sum(coefficients, [&](const Index3& offset) { return algebra::neighbour(field, offset); });
}

Expression LinearOperator::applied_to_differences(int field) const {
  std::map<Index3, Expression> ties = coefficients;
  ties.erase(Index3{});
  const Expression own = algebra::value_of(field);
  const Expression flow =
      weighted_sum(ties, [&](const Index3& offset) { return algebra::neighbour(field, offset) - own; });
  return DifferenceForm{0, sum, flow}.value(own);
}

void LinearOperator::add_tie(const Index3& offset, const Expression& coefficient) {
  for (const auto& [at, added] : {std::pair(offset, coefficient), std::pair(Index3{}, -coefficient)}) {
    const auto [entry, is_new] = coefficients.emplace(at, added);
    if (!is_new) entry->second = entry->second + added;
  }
}

void LinearOperator::add_sink(const Expression& coefficient) {
  if (coefficient.number() != 0.0) add({{{Index3{}, coefficient}}, coefficient});
}

void LinearOperator::add(const LinearOperator& other) {
  for (const auto& [offset, coefficient] : other.coefficients) {
    const auto [entry, is_new] = coefficients.emplace(offset, coefficient);
    if (!is_new) entry->second = entry->second + coefficient;
  }
  sum = writing::added(sum, other.sum);
}

Expression LinearOperator::centre() const {
  const auto found = coefficients.find({});
  return found != coefficients.end() ? found->second : 0.0;
}

Expression LinearOperator::sum_of_sizes() const {
  Expression total = 0;
  for (const auto& entry : coefficients) total = total + applied(Op::abs, {entry.second});
  return total;
}

Expression LinearOperator::sum_of_tie_sizes() const {
  LinearOperator ties = *this;
  ties.coefficients.erase(Index3{});
  return ties.sum_of_sizes();
}

bool LinearOperator::is_uniform() const { return has_uniform_ties() && !differs_by_cell(centre()); }

bool LinearOperator::has_uniform_ties() const {
  return std::ranges::none_of(coefficients, [](const auto& entry) {
    return entry.first != Index3{} && differs_by_cell(entry.second);
  });
}

}  // namespace fp64sim
