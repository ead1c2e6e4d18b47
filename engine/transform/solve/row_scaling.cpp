#include "engine/transform/solve/row_scaling.hpp"

#include <optional>

#include "engine/ir/term_walk.hpp"
#include "engine/transform/solve/linear_operator.hpp"

namespace fp64sim {
namespace {

using algebra::Expression;

struct Scaled {
  Expression term;  // what it was, times `by`
  Expression by;
};

bool is_op(const Term& term, Op op) {
  const auto* apply = std::get_if<term::Apply>(&term.node);
  return apply != nullptr && apply->op == op;
}

bool varies(const TermPtr& term) {
  return term->contains<term::FieldRead, term::CellIndex, term::Coordinate>();
}

bool has_ties(const TermPtr& whole, int unknown) {
  const auto reads_unknown = [&](const Term& term) {
    const auto* read = std::get_if<term::FieldRead>(&term.node);
    return read != nullptr && read->field == unknown && read->level == 0;
  };
  return any_part(*whole, [&](const Term& term) {
    if (term.is<term::Shifted, term::Convolved>()) return any_part(term, reads_unknown);
    const auto* read = std::get_if<term::FieldRead>(&term.node);
    return reads_unknown(term) && (read->stencil || read->reads[0].shift != Index3{});
  });
}

// Of a product, in whichever factor has one.
std::optional<Scaled> cancel_in_factor(const TermPtr& term) {
  const bool is_quotient = is_op(*term, Op::divide);
  if (!is_quotient && !is_op(*term, Op::multiply)) return std::nullopt;
  const TermPtr &first = term->operands[0], &second = term->operands[1];
  if (is_quotient && varies(second)) return Scaled{first, second};
  if (const auto inner = varies(first) ? cancel_in_factor(first) : std::nullopt)
    return Scaled{is_quotient ? inner->term / second : inner->term * second, inner->by};
  return std::nullopt;
}

// Follows the one operand that holds the ties.
std::optional<Scaled> cancel(const TermPtr& term, int unknown) {
  const auto* apply = std::get_if<term::Apply>(&term->node);
  if (apply == nullptr) return std::nullopt;
  const bool is_sum = apply->op == Op::add || apply->op == Op::subtract || apply->op == Op::negate;
  if (!is_sum && apply->op != Op::multiply && apply->op != Op::divide) return std::nullopt;
  std::vector<Expression> operands(term->operands.begin(), term->operands.end());
  const std::size_t tied = has_ties(operands[0].term, unknown) ? 0 : operands.size() - 1;
  const std::size_t other = operands.size() - 1 - tied;
  if (other > tied && has_ties(operands[other].term, unknown)) return std::nullopt;
  if (apply->op == Op::divide && varies(operands[1].term)) return Scaled{operands[0], operands[1]};

  std::optional<Scaled> inner =
      apply->op == Op::multiply ? cancel_in_factor(operands[other].term) : std::nullopt;
  const std::size_t changed = inner ? other : tied;
  if (!inner) inner = cancel(operands[tied].term, unknown);
  if (!inner) return std::nullopt;
  operands[changed] = inner->term;
  if (is_sum && other != tied) operands[other] = operands[other] * inner->by;
  return Scaled{algebra::applied(*apply, operands), inner->by};
}

}  // namespace

TermPtr without_row_divisor(const TermPtr& term, int unknown) {
  const std::optional<Scaled> scaled = cancel(term, unknown);
  return scaled ? scaled->term.term : nullptr;
}

Factored without_row_factor(const TermPtr& term, const std::vector<int>& unknowns) {
  const auto operand = [&](int which) { return Expression(term->operands[which]); };
  const auto is_given = [&](int which) { return !reads_any(*term->operands[which], unknowns); };
  const auto inside = [&](int which, const Expression& factor) {
    const Factored inner = without_row_factor(term->operands[which], unknowns);
    return Factored{inner.factor.number() == 1.0
                        ? factor
                        : (factor.number() == 1.0 ? inner.factor : factor * inner.factor),
                    inner.rest};
  };
  const auto negated = [](const Factored& inner) { return Factored{inner.factor, -inner.rest}; };
  if (is_op(*term, Op::negate)) return negated(inside(0, 1));
  if (is_op(*term, Op::subtract) && operand(0).number() == 0.0) return negated(inside(1, 1));
  if (is_op(*term, Op::subtract) && operand(1).number() == 0.0) return inside(0, 1);
  if (is_op(*term, Op::where) && is_given(0) && operand(2).number() == 0.0) {
    const Factored inner = inside(1, 1);
    return {where(operand(0), inner.factor, 0), inner.rest};
  }
  if (is_op(*term, Op::divide) && is_given(1)) return inside(0, 1 / operand(1));
  if (is_op(*term, Op::multiply) && is_given(0) != is_given(1))
    return is_given(0) ? inside(1, operand(0)) : inside(0, operand(1));
  return {1, term};
}

}  // namespace fp64sim
