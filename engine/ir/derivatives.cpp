#include "engine/ir/derivatives.hpp"

#include <array>
#include <numbers>

namespace fp64sim {
namespace {

using algebra::applied;
using algebra::Expression;
using algebra::where;

// For y = op(a, b, c), and a change d of one operand.
struct At {
  Expression d, y, a, b, c;
};
using DerivativeRule = Expression (*)(const At&);
constexpr DerivativeRule kFlat = nullptr;

Expression of(Op op, const Expression& a) { return applied(op, {a}); }
Expression square(const Expression& a) { return a * a; }

Expression slope_of_table(const Expression& y, const Expression& a) {
  return applied(term::Apply{Op::table_slope, std::get<term::Apply>(y.term->node).table}, {a});
}

// A tie is shared equally.
Expression if_chosen(const Expression& wins, const Expression& loses, const Expression& d) {
  return where(wins, d, where(loses, 0, 0.5 * d));
}

// By operand. With no default, an operation that has no line here does not compile.
std::array<DerivativeRule, 3> rules_of(Op op) {
// clang-format off
#define RULE(formula) [](const At& at) { [[maybe_unused]] const auto& [d, y, a, b, c] = at; return Expression(formula); }
  switch (op) {
    case Op::negate:   return {RULE(-d)};
    case Op::abs:      return {RULE(d * of(Op::sign, a))};
    case Op::sqrt:     return {RULE(d / (2 * y))};
    case Op::exp:      return {RULE(d * y)};
    case Op::log:      return {RULE(d / a)};
    case Op::sin:      return {RULE(d * of(Op::cos, a))};
    case Op::cos:      return {RULE(-(d * of(Op::sin, a)))};
    case Op::tan:      return {RULE(d * (1 + square(y)))};
    case Op::sinh:     return {RULE(d * of(Op::cosh, a))};
    case Op::cosh:     return {RULE(d * of(Op::sinh, a))};
    case Op::tanh:     return {RULE(d / square(of(Op::cosh, a)))};
    case Op::atan:     return {RULE(d / (1 + square(a)))};
    case Op::erf:      return {RULE(d * (2 * std::numbers::inv_sqrtpi * of(Op::exp, -square(a))))};
    case Op::erfc:     return {RULE(d * (-2 * std::numbers::inv_sqrtpi * of(Op::exp, -square(a))))};
    case Op::asin:     return {RULE(d / of(Op::sqrt, (1 - a) * (1 + a)))};
    case Op::acos:     return {RULE(-(d / of(Op::sqrt, (1 - a) * (1 + a))))};
    case Op::asinh:    return {RULE(d / applied(Op::hypot, {a, 1}))};
    case Op::acosh:    return {RULE(d / (of(Op::sqrt, a - 1) * of(Op::sqrt, a + 1)))};
    case Op::atanh:    return {RULE(d / ((1 - a) * (1 + a)))};
    case Op::expm1:    return {RULE(d * of(Op::exp, a))};
    case Op::log1p:    return {RULE(d / (1 + a))};
    case Op::log2:     return {RULE(d * std::numbers::log2e / a)};
    case Op::log10:    return {RULE(d * std::numbers::log10e / a)};
    case Op::cbrt:     return {RULE(d / (3 * square(y)))};
    case Op::hypot:    return {RULE(where(y, d * (a / y), 0)), RULE(where(y, d * (b / y), 0))};
    case Op::add:      return {RULE(d), RULE(d)};
    case Op::subtract: return {RULE(d), RULE(-d)};
    case Op::multiply: return {RULE(d * b), RULE(d * a)};
    case Op::divide:   return {RULE(d / b), RULE(-(d * y / b))};
    case Op::pow:      return {RULE(where(b, d * (b * applied(Op::pow, {a, b - 1})), 0)),
                               RULE(where(y, d * (y * of(Op::log, a)), 0))};
    case Op::mod:      return {RULE(d), RULE(d * ((y - a) / b))};
    case Op::atan2:    return {RULE(d * b / (square(a) + square(b))), RULE(-(d * a / (square(a) + square(b))))};
    case Op::min:      return {RULE(if_chosen(a < b, b < a, d)), RULE(if_chosen(b < a, a < b, d))};
    case Op::max:      return {RULE(if_chosen(b < a, a < b, d)), RULE(if_chosen(a < b, b < a, d))};
    case Op::where:    return {kFlat, RULE(where(a, d, 0)), RULE(where(a, 0, d))};
    case Op::fma:      return {RULE(d * b), RULE(d * a), RULE(d)};
    case Op::table:    return {RULE(d * slope_of_table(y, a))};
    case Op::floor: case Op::ceil: case Op::round: case Op::sign: case Op::philox: case Op::table_slope:
    case Op::less: case Op::less_equal: case Op::greater: case Op::greater_equal: case Op::element:
    case Op::equal: case Op::not_equal: case Op::logical_not: case Op::logical_and: case Op::logical_or:
      return {kFlat, kFlat, kFlat};
  }
#undef RULE
  // clang-format on
  throw InternalError("an operation has no derivative");
}

}  // namespace

std::optional<Expression> times_derivative(const TermPtr& term, int operand, const Expression& change) {
  const DerivativeRule rule = rules_of(std::get<term::Apply>(term->node).op)[operand];
  if (rule == kFlat) return std::nullopt;
  const auto given = [&](std::size_t which) {
    return which < term->operands.size() ? term->operands[which] : nullptr;
  };
  return rule({change, term, given(0), given(1), given(2)});
}

}  // namespace fp64sim
