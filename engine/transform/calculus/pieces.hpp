// What the passes `calculus` and `walls` both build their terms with.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/ir/algebra.hpp"
#include "engine/ir/recording.hpp"

namespace fp64sim::calculus {

using algebra::Expression;

// The places of terms that are computed together. What is made for one group comes from one builder.
using GroupVisitor = std::function<void(const std::vector<TermPtr*>&)>;
void for_each_group(Problem& problem, Monitors& monitors, const GroupVisitor& visit);

// By field: the furthest that the stages read it along each axis, with the monitors if they are given.
std::vector<Index3> reaches_of_fields(const Problem& problem, const Monitors* monitors);

bool has_wall_that_reads_fields(const Field& field);
bool is_uniform(const Term& term);  // the same in every cell
Index3 step_along(int axis, Index cells = 1);
Expression index_along(int axis);
Expression shifted(const Expression& value, const Index3& shift);
Expression channel(const Expression& value, int which);  // a single one stretches
Expression stacked(const std::vector<Expression>& channels);

// These leave out an operand that is the number 0, or a factor that is the number 1.
Expression plus(const Expression& a, const Expression& b);
Expression minus(const Expression& a, const Expression& b);
Expression times(const Expression& a, const Expression& b);
Expression over(const Expression& a, const Expression& b);
Expression sum_of(std::span<const Expression> addends);

}  // namespace fp64sim::calculus
