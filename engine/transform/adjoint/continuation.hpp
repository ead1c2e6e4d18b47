// Whether an expression, when it is computed from its fields' ghosts, obeys a boundary rule by itself.
// If u is `zero` beyond a wall, so is u^2, but not 1 + u. If u is `reflect`, so are both, and lap(u) too.
#pragma once

#include <cstdint>

#include "engine/transform/adjoint/wall_transpose.hpp"

namespace fp64sim {

// The face of a read's field, with Robin's h for the channels that it reads.
Face face_of_read(const Problem& problem, const term::FieldRead& read, int axis, int side);

// Whether two linear rules give the same ghosts, as far as `depth`.
bool give_same_ghosts(const Face& a, const Face& b, Index depth);

enum class Obedience : std::uint8_t {
  exact,
  if_finite,       // 0 * v and 0 / v count as 0
  for_any_inputs,  // exact, and whatever values the inputs of a gradient take
};

// For a linear rule, in the first `depth` ghosts. It errs only towards false.
bool obeys(const Problem& problem, const Term& term, int axis, int side, const Face& rule, Index depth,
           Obedience obedience);

}  // namespace fp64sim
