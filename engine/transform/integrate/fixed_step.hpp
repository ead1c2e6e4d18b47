// The explicit methods that take all of dt at once: euler, heun, ssprk3, rk4 and rkl2.
#pragma once

#include "engine/ir/problem.hpp"

namespace fp64sim::integrate {

Stages fixed_step(Problem& problem, const Integration& integration);

}  // namespace fp64sim::integrate
