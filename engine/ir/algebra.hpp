// Builds terms from terms, for code that rewrites a problem.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/ir/problem.hpp"

namespace fp64sim::algebra {

// A term, or a number that stands for one. Operations on numbers alone give a number.
struct Expression {
  Expression(TermPtr given) : term(std::move(given)) {}
  Expression(double number);

  std::optional<double> number() const;

  TermPtr term;
};

// It takes the position of its first operand that has one.
TermPtr make_term(Term::Node node, std::vector<TermPtr> operands = {}, int channels = 1);
Expression whole_field(const Problem& problem, int field);
Expression neighbour(int field, const Index3& offset);  // of a field of one channel
inline Expression value_of(int field) { return neighbour(field, {}); }
Expression applied(Op op, const std::vector<Expression>& operands);
Expression reduced(ReductionKind kind, const Expression& operand);
inline Expression total(const Expression& operand) { return reduced(ReductionKind::sum, operand); }
Expression has_index(int axis, const Expression& index);

// With each part for which `replacement` is not null replaced by that, from the top down.
TermPtr replaced(const TermPtr& term, const std::function<TermPtr(const TermPtr&)>& replacement);

inline Expression operator-(const Expression& a) { return applied(Op::negate, {a}); }
inline Expression operator+(const Expression& a, const Expression& b) { return applied(Op::add, {a, b}); }
inline Expression operator-(const Expression& a, const Expression& b) {
  return applied(Op::subtract, {a, b});
}
inline Expression operator*(const Expression& a, const Expression& b) {
  return applied(Op::multiply, {a, b});
}
inline Expression operator/(const Expression& a, const Expression& b) { return applied(Op::divide, {a, b}); }
inline Expression operator<(const Expression& a, const Expression& b) { return applied(Op::less, {a, b}); }
inline Expression operator<=(const Expression& a, const Expression& b) {
  return applied(Op::less_equal, {a, b});
}
inline Expression where(const Expression& condition, const Expression& then, const Expression& otherwise) {
  return applied(Op::where, {condition, then, otherwise});
}

}  // namespace fp64sim::algebra
