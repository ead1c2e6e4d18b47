// Rewrites each `solve` stage as plain stages: a Krylov method round a multigrid cycle. Its sums are exact,
// so it takes the same iterations, with the same bits, on any ranks.
#pragma once

#include <string>

#include "engine/ir/problem.hpp"

namespace fp64sim {

struct Equation {
  TermPtr left;  // both of one channel
  TermPtr right;
  int unknown = 0;
  double tolerance = 1e-8;
  Index limit = 500;
  int iterations = 0;  // the scalar that counts them
  std::string text;
  Position where;
};

// Of the hidden scalar that `iterations(field)` reads.
std::string iterations_name(std::string_view field);

// The result has more scratch fields and scalars, which are hidden, and coarse grids. Throws ConfigError.
Problem with_solves_expanded(Problem problem);

}  // namespace fp64sim
