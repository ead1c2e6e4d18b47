// The part of a linear equation that acts on its unknown, as a coefficient for each neighbour.
#pragma once

#include <map>
#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

struct LinearOperator {
  // Of a term of one channel, with no reductions. Throws ConfigError unless it is linear in the unknown.
  static LinearOperator of(const Problem& problem, const TermPtr& term, int unknown);
  // The same for each of several unknowns.
  static std::vector<LinearOperator> blocks_of(const Problem& problem, const TermPtr& term,
                                               const std::vector<int>& unknowns);

  // `field` must have the unknown's boundary rules, with 0 for their values.
  algebra::Expression applied_to(int field) const;
  // The same from differences of neighbours: slower, but a part that is constant adds no rounding.
  algebra::Expression applied_to_differences(int field) const;

  // Adds coefficient * (the neighbour - the cell).
  void add_tie(const Index3& offset, const algebra::Expression& coefficient);
  void add_sink(const algebra::Expression& coefficient);  // times the cell
  void add(const LinearOperator& other);

  bool empty() const { return coefficients.empty(); }
  bool has_ties() const { return coefficients.size() > coefficients.count({}); }
  algebra::Expression centre() const;
  algebra::Expression sum_of_sizes() const;
  algebra::Expression sum_of_tie_sizes() const;
  bool is_uniform() const;        // the same in every cell
  bool has_uniform_ties() const;  // all coefficients but the centre's are

  std::map<Index3, algebra::Expression> coefficients;  // by offset
  algebra::Expression sum = 0;
};

bool differs_by_cell(const algebra::Expression& value);
bool reads_any(const Term& term, const std::vector<int>& fields);  // at their present level

}  // namespace fp64sim
