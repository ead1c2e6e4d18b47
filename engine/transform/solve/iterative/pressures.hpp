// Which of a system's unknowns are pressures: they act on others, their velocities, through a gradient, and
// their own equations hold those velocities' divergence. So it is in Stokes's, Darcy's and Biot's equations.
#pragma once

#include <vector>

#include "engine/transform/solve/system.hpp"

namespace fp64sim {

// By unknown; empty for those that are no pressures. No unknown is both.
std::vector<std::vector<std::size_t>> velocities_of_pressures(const System& system);

}  // namespace fp64sim
