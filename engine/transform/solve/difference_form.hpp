// A term that is linear in a field u, rewritten so that its rounding does not grow with u's offset:
//   u - k * (u[x+1] - 2 * u + u[x-1]) - f   becomes   (-f + 1 * u) - k * ((u[x+1] - u) + (u[x-1] - u))
// It keeps the term's own grouping, so a flux still has the same value on both sides of its face.
#pragma once

#include <functional>
#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

// The term is (given + row_sum * u) + differences.
struct DifferenceForm {
  algebra::Expression given = 0;
  algebra::Expression row_sum = 0;  // exactly 0 where the coefficients cancel but for rounding
  algebra::Expression differences = 0;

  algebra::Expression value(const algebra::Expression& u) const;
};

// `difference` stands for the field at an offset, less its value at the cell. A part that reads only the
// cell itself, and one of the `coupled` fields, stays as it is: an exchange k * (u - v) then takes from one
// equation exactly what it gives to another.
DifferenceForm in_differences(const Problem& problem, const TermPtr& term, int field,
                              const std::function<algebra::Expression(const Index3&)>& difference,
                              const std::vector<int>& coupled = {});

}  // namespace fp64sim
