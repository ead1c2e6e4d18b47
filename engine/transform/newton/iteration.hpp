// The loop of Newton's method. Each pass measures F, judges the last step, solves J d = -F for the next one,
// and searches along it.
//
// J may be singular, as that of u^3 is at 0. Then it is taken at a point nearby, where the unknowns are
// *nudged* by a ramp, so that neither they nor their gradients are 0. Such a step never ends the loop.
#pragma once

#include "engine/transform/newton/nonlinear_system.hpp"

namespace fp64sim::newton {

// The stages end the run if they find no answer.
Stages iterate(const NonlinearSystem& system);

}  // namespace fp64sim::newton
