// Terms written as formulas, for the passes that rewrite a problem.
#pragma once

#include <optional>
#include <vector>

#include "engine/ir/problem.hpp"
#include "engine/ir/term_walk.hpp"

namespace fp64sim::algebra {

// While one lives, all that this thread makes with these functions comes from one builder.
class SharedTerms {
 public:
  SharedTerms();
  ~SharedTerms();
  SharedTerms(const SharedTerms&) = delete;
  SharedTerms& operator=(const SharedTerms&) = delete;

 private:
  TermBuilder builder_;
  TermBuilder* outer_;
};

// A term, or a number that stands for one.
struct Expression {
  Expression(TermPtr given) : term(std::move(given)) {}
  Expression(double number);

  std::optional<double> number() const;  // if it has one channel, and is made of numbers and params

  TermPtr term;
};

TermPtr make_term(Term::Node node, std::vector<TermPtr> operands = {}, int channels = 1, Position where = {});
Expression whole_field(const Problem& problem, int field, int level = 0, Position where = {});
Expression neighbour(int field, const Index3& offset);  // of a field of one channel
inline Expression value_of(int field) { return neighbour(field, {}); }
Expression applied(Op op, const std::vector<Expression>& operands);
Expression applied(const term::Apply& operation, const std::vector<Expression>& operands);  // a table's too
Expression reduced(ReductionKind kind, const Expression& operand);
inline Expression total(const Expression& operand) { return reduced(ReductionKind::sum, operand); }
Expression has_index(int axis, const Expression& index);

TermPtr replaced(const TermPtr& term, const TermRewriter::Replacement& replacement);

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
