// Whether the part of a right side that no solution can meet is too small to be meant.
//
// Where nothing fixes the unknown's level, in the whole grid or in a sealed region, the right side must add
// up to what crosses the walls. It never does so exactly. A mismatch passes if rounding explains it, or a
// tolerance.
#pragma once

#include "engine/transform/solve/magnitude.hpp"
#include "engine/transform/solve/refinement.hpp"

namespace fp64sim {

// What an equation's right side may have inherited from other stages.
struct Inheritance {
  Origins origins;
  double tolerance = 0;  // the loosest of the other solves
};

// The stages end the run if there is no solution.
Stages require_solvable(const System& system, const Refined& refined, const Inheritance& inheritance);

}  // namespace fp64sim
