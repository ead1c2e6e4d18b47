// Builds terms from terms, for code that rewrites a problem.
#pragma once

#include <optional>
#include <vector>

#include "engine/problem/problem.hpp"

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
Expression applied(Op op, const std::vector<Expression>& operands);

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
