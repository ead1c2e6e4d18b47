#include "engine/transform/integrate/rounding.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/ir/derivatives.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::integrate {
namespace {

using namespace writing;

double sum_of_sizes(const std::vector<double>& weights) {
  double sum = 0;
  for (const double weight : weights) sum += std::abs(weight);
  return sum;
}

class RoundingBound {
 public:
  explicit RoundingBound(const Problem& problem, Moves moves = {})
      : problem_(problem), moves_(std::move(moves)) {}

  Expression of(const TermPtr& term) {
    if (!term->contains<term::FieldRead, term::ScalarRead, term::Time>() || term->is<term::Time>()) return 0;
    if (const auto known = known_.find(term); known != known_.end()) return known->second;
    const Expression bound = by_kind(term);
    return known_[term] = bound.term;
  }

 private:
  Expression own_share(const TermPtr& term) const {
    return moves_ ? moves_(term).value_or(0) : size_of(term);
  }

  Expression by_kind(const TermPtr& term) {
    if (moves_) {
      if (const std::optional<Expression> given = moves_(term)) return *given;
      const auto is_still = [&](const TermPtr& operand) { return of(operand).number() == 0.0; };
      if (!term->is<term::FieldRead>() && std::ranges::all_of(term->operands, is_still)) return 0;
    }
    if (term->is<term::Apply>()) return of_operation(term);
    if (term->is<term::Shifted>()) return of(term->operands[0]);
    if (const auto* kernel = std::get_if<term::Convolved>(&term->node))
      return through(kernel->stencil, of(term->operands[0]));
    if (const auto* reduction = std::get_if<term::Reduction>(&term->node)) {
      const ReductionKind kind = reduction->kind == ReductionKind::min ? ReductionKind::max : reduction->kind;
      return algebra::reduced(kind, of(term->operands[0]));
    }
    if (term->is<term::ChannelSum, term::Picked, term::Stack>()) {
      std::vector<TermPtr> operands = term->operands;
      for (TermPtr& operand : operands) operand = of(operand).term;
      if (!term->is<term::Stack>() && operands[0]->channels == 1) return operands[0];
      return algebra::make_term(term->node, std::move(operands), term->channels);
    }
    const auto* read = std::get_if<term::FieldRead>(&term->node);
    if (read == nullptr) return own_share(term);
    term::FieldRead plain{read->field, read->level, read->reads, {}};
    for (term::ChannelRead& each : plain.reads) each.shift = {};
    const auto inputs = static_cast<int>(read->reads.size());
    const Expression own = own_share(algebra::make_term(std::move(plain), {}, inputs));
    return read->stencil ? through(*read->stencil, own) : own;
  }

  Expression of_operation(const TermPtr& term) {
    Expression bound = own_share(term);
    for (int which = 0; which < std::ssize(term->operands); ++which) {
      const Expression given = of(term->operands[which]);
      if (given.number() == 0.0) continue;
      if (const std::optional<Expression> passed = times_derivative(term, which, given))
        bound = bound + size_of(*passed);
    }
    return bound;
  }

  Expression through(int number, const Expression& input) const {
    const Stencil& stencil = problem_.stencils[number];
    double gain = sum_of_sizes(stencil.weights);
    if (const auto& lines = stencil.factors)
      gain = sum_of_sizes((*lines)[kZ]) * sum_of_sizes((*lines)[kY]) * sum_of_sizes((*lines)[kX]);
    if (!stencil.mixes_channels || input.term->channels == 1) return gain * input;
    return gain / (stencil.inputs * stencil.outputs) *
           Expression(algebra::make_term(term::ChannelSum{}, {input.term}));
  }

  const Problem& problem_;
  Moves moves_;
  std::unordered_map<TermPtr, TermPtr> known_;
};

}  // namespace

Expression rounding_in(const Problem& problem, const Expression& value) {
  return RoundingBound(problem).of(value.term);
}

Expression change_in(const Problem& problem, const Expression& value, const Moves& moves) {
  return RoundingBound(problem, moves).of(value.term);
}

}  // namespace fp64sim::integrate
