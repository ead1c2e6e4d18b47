// Takes the fields out of the walls' values. Such a wall gets a plain rule, and each read across it adds what
// that rule's ghost lacks, as an ordinary term:
//
//   T: {neumann: q / k}        T: reflect
//   T[x+1] - T            ->   T[x+1] + where(nx - 1 == ix, dx * (q / k), 0) - T
//
// So a wall that reads the unknown of a `solve` is part of its equation, and one that reads a field of an
// `integrate` follows each evaluation. Nothing is stored, so a checkpoint holds no more.
#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim {

void write_out_walls(Problem& problem, Monitors& monitors);

}  // namespace fp64sim
