// Writes `grad`, `div` and `curl` out as shifts. `div` takes the flux through each cell's upper face, less
// that through its lower one, which is the same term a cell further back:
//   div(u * grad(u))   becomes   (F - F[x-1]) / dx,   with F = (u + u[x+1]) / 2 * (u[x+1] - u) / dx
// So what leaves a cell enters its neighbour, and a solver finds the operator symmetric.
#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim {

void write_out_calculus(Problem& problem, Monitors& monitors);

}  // namespace fp64sim
