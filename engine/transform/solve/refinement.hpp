// Solves A u = b to a bound on the error, by iterative refinement.
//
// A round takes the residual r = b - A u from differences of u, finds the correction A^-1 r by a Krylov
// method, and adds it to u. So u's offset never enters the iteration. The preconditioner's z = M r is near
// the error that is left, and it ends the round. Another round follows if this one's rounding may have
// mattered.
#pragma once

#include <vector>

#include "engine/transform/solve/iterative/preconditioner.hpp"
#include "engine/transform/solve/system.hpp"

namespace fp64sim {

// All but the stages are scalars, as they are at the end.
struct Refined {
  struct Row {
    algebra::Expression unmet;       // the mean that was taken off the residual, if nothing fixes the level
    algebra::Expression first_size;  // the sum of the sizes of the rest, when the last round began
    algebra::Expression change;      // the largest in that round
    algebra::Expression allowed;     // error
  };

  Stages stages;
  std::vector<Row> rows;            // by unknown
  algebra::Expression has_stalled;  // so that the residuals are as small as they get
  algebra::Expression unit;         // of their fields
};

// The stages end the run if they find no answer, unless it is by stalling.
Refined refine(System& system, const Preconditioner& preconditioner);

}  // namespace fp64sim
