// The part of a linear equation that acts on its unknown, as a coefficient for each neighbour.
#pragma once

#include <map>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

struct LinearOperator {
  // Of a term of one channel, with no reductions. Throws ConfigError unless it is linear in the unknown.
  static LinearOperator of(const Problem& problem, const TermPtr& term, int unknown);

  // `field` must have the unknown's boundary rules, with 0 for their values.
  algebra::Expression applied_to(int field) const;
  // The same from differences of neighbours: slower, but a part that is constant adds no rounding.
  algebra::Expression applied_to_differences(int field) const;

  // Adds coefficient * (the neighbour - the cell).
  void add_tie(const Index3& offset, const algebra::Expression& coefficient);

  algebra::Expression centre() const;
  algebra::Expression sum_of_sizes() const;
  bool is_uniform() const;        // the same in every cell
  bool has_uniform_ties() const;  // all coefficients but the centre's are

  std::map<Index3, algebra::Expression> coefficients;  // by offset
  algebra::Expression sum = 0;
};

}  // namespace fp64sim
