// The reader gives an adjoint its kernel's weights, flipped. That is the transpose only away from the walls.
// This pass makes it exact at the walls too, and leaves plain kernels and stages:
//   u: u * back(1 / v)   becomes   {back's argument} = 1 / v;   u = u * back({back's argument})
// A use that is exact as it stands is left alone, such as back(v) under `zero` or `periodic` walls.
#pragma once

#include <string>
#include <vector>

#include "engine/ir/recording.hpp"

namespace fp64sim {

void expand_adjoints(Problem& problem, Monitors& monitors);

struct AdjointAtWalls {
  std::string name;  // of the kernel, and of the rules on its walls
  Position where;
};

// The uses outside the monitors for which the flipped weights alone would give other numbers. The problem is
// as it is written.
std::vector<AdjointAtWalls> adjoints_that_walls_change(const Problem& problem, const Monitors& monitors);

}  // namespace fp64sim
