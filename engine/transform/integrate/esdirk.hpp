// `stiff`: the diagonally implicit pair ESDIRK4(3)6L[2]SA of Kennedy and Carpenter (2003). It is L-stable and
// of order 4, and its stages are of order 2, which limits what a stiff problem takes off that.
//
// Each of its five implicit stages finds the change z since the substep's start from
//   z = known + h/4 * f(start + z)
// by Newton's method. So the Jacobian decides only how fast that converges. The order does not hang on it,
// nor on a derivative by the time, as it would in a Rosenbrock method.
#pragma once

#include "engine/transform/integrate/substep.hpp"

namespace fp64sim::integrate {

EmbeddedPair esdirk(const Substep& substep);

}  // namespace fp64sim::integrate
