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

  algebra::Expression centre() const;
  algebra::Expression sum() const;
  algebra::Expression sum_of_sizes() const;
  bool is_uniform() const;  // the same in every cell

  std::map<Index3, algebra::Expression> coefficients;  // by offset
};

}  // namespace fp64sim
