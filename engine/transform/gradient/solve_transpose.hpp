// A solve is differentiated as its exact solution u of F(u, x) = 0, whatever method found it:
//   J du + F_x dx = 0,  with J = F_u at the solution.  So solve J' m = u' for the multiplier m; then x' -=
//   F_x' m.
// Two things depend on the start instead: a cell with no equation keeps its value, and a level that nothing
// fixes keeps its mean. Their parts of u' go back to the start.
#pragma once

#include "engine/transform/gradient/cotangents.hpp"

namespace fp64sim::gradient {

void take_solve_back(Workspace& workspace, Cotangents& cotangents, const Equation& equation);

}  // namespace fp64sim::gradient
