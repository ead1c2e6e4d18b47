// The derivative of a term by each value of some fields that it reads: one row of a Jacobian.
//   k * (u[x+1] - u) + u^2   gives   u[x+1]: k,   u: -k + 2 * u
#pragma once

#include <map>
#include <set>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

struct Variables {
  std::set<int> fields;      // their past levels are given values
  bool only_linear = false;  // if so, the work ends at `nonlinear`, and the coefficients are of no use
  std::size_t most_reads = 0;
};

struct Linearisation {
  // By read. Each is of one cell and one channel.
  std::map<term::FieldRead, algebra::Expression> coefficients{};

  // The first part that is not linear in the variables, or null.
  TermPtr nonlinear{};
  // The coefficients are then still the derivatives, unless they had to leave out such a part: a reduction, a
  // seed, or a kernel with several outputs.
  bool is_whole = true;
};

// Of one channel of the term. None if it has more than `most_reads`, or passes the limits on terms.
std::optional<Linearisation> linearise(const Problem& problem, const TermPtr& term,
                                       const Variables& variables, int channel = 0);

}  // namespace fp64sim
