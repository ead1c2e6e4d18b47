// One step of Newton's method for an implicit stage: it solves (1 - weight * J) step = residual.
//
// What no stencil reads is eliminated in each cell. With reactions alone that is everything, and the step is
// a formula. The rest is left to the pass `solves`, as linear equations for hidden fields, whose walls are
// the unknowns' without their values.
#pragma once

#include <vector>

#include "engine/transform/integrate/jacobian.hpp"

namespace fp64sim::integrate {

// The residuals and the result are by component. The result holds after the stages that this adds, which
// leave the unknowns as they are. Throws ConfigError.
std::vector<Expression> newton_step(const Substep& substep, const Jacobian& jacobian,
                                    const Expression& weight, const std::vector<Expression>& residuals,
                                    Stages& stages);

// The share of a step by which the linear equations may miss it.
inline constexpr double kLinearTolerance = 1e-4;

}  // namespace fp64sim::integrate
