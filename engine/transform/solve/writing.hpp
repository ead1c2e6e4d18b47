// Shorthands for writing a solver as stages.
#pragma once

#include <limits>

#include "engine/ir/algebra.hpp"

namespace fp64sim::writing {

using algebra::applied;
using algebra::Expression;
using algebra::neighbour;
using algebra::total;
using algebra::value_of;
using algebra::where;

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
constexpr double kHuge = 1e300;  // in place of infinity, which a loop takes for a sign of divergence

inline Expression size_of(const Expression& value) { return applied(Op::abs, {value}); }
inline Expression larger(const Expression& a, const Expression& b) { return applied(Op::max, {a, b}); }
inline Expression smaller(const Expression& a, const Expression& b) { return applied(Op::min, {a, b}); }
inline Expression opposite(const Expression& a) { return applied(Op::logical_not, {a}); }
inline Expression either(const Expression& a, const Expression& b) { return applied(Op::logical_or, {a, b}); }
inline Expression both(const Expression& a, const Expression& b) { return applied(Op::logical_and, {a, b}); }
inline Expression greatest(const Expression& values) { return algebra::reduced(ReductionKind::max, values); }
inline Expression least(const Expression& values) { return algebra::reduced(ReductionKind::min, values); }
inline Expression ratio(const Expression& above, const Expression& below) {  // 0 for anything over 0
  return where(below, above / below, 0);
}

// With no term for a known 0. Unlike calculus::plus it drops a param of 0 too, which a gradient would need.
inline Expression added(const Expression& a, const Expression& b) {
  return a.number() == 0.0 ? b : (b.number() == 0.0 ? a : a + b);
}

// From 0 to 1, and like no smooth or periodic field. It takes no memory. Each number gives another.
inline Expression speckle(std::size_t number = 0) {
  const auto fraction = [](const Expression& value) { return value - applied(Op::floor, {value}); };
  const auto index = [](int axis) { return Expression(algebra::make_term(term::CellIndex{axis})); };
  const Expression phase = fraction(0.5497 * index(kZ) + 0.6710 * index(kY) + 0.8191725 * index(kX) +
                                    (0.3 + 0.3819 * static_cast<double>(number)));
  return fraction(7919 * phase * phase);
}

inline Stage setting(int field, const Expression& value) { return Update{{{field, value.term}}}; }
inline void append(Stages& stages, const Stages& more) {
  stages.insert(stages.end(), more.begin(), more.end());
}
inline void add_unless_empty(Stages& stages, const Update& stage) {
  if (!stage.assignments.empty() || !stage.scalars.empty()) stages.push_back(stage);
}
inline Update& add_update(Stages& stages) { return std::get<Update>(stages.emplace_back(Update{})); }

inline Expression new_scalar(Problem& problem, Scalar scalar = {.kind = Scalar::Kind::temporary}) {
  return algebra::make_term(term::ScalarRead{add_scalar(problem, std::move(scalar))});
}

inline void set(Update& stage, const Expression& scalar, const Expression& value) {
  stage.scalars.push_back({std::get<term::ScalarRead>(scalar.term->node).scalar, value.term});
}

// The value that this has in the stage, in a new scalar.
inline Expression kept(Problem& problem, Update& stage, const Expression& value) {
  Expression scalar = new_scalar(problem);
  set(stage, scalar, value);
  return scalar;
}

}  // namespace fp64sim::writing
