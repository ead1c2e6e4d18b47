// How short a substep must be for any small disturbance to follow the equation, whether the solution holds
// one or not. With the Jacobian frozen in each cell, a wave of the rate s asks for
//   h |s| exp(-decay * age / 5) <= z
// where the method's error over z is the tolerance, and `age` is how long the disturbance has to die away. So
// swings and growth are followed throughout, while all decays together ask only for a dozen substeps in
// `age`.
#pragma once

#include <optional>

#include "engine/transform/integrate/jacobian.hpp"

namespace fp64sim::integrate {

// Of a rate times a substep, the most that the method follows to its tolerance.
double longest_turn(const Integration& integration);

// After the pair's stages, these add more. They raise the scalar `excess` to the substep over that longest
// one.
Stages measure_disturbances(const Substep& substep, const EmbeddedPair& pair,
                            const std::optional<Jacobian>& jacobian, const Expression& age,
                            const Expression& excess);

}  // namespace fp64sim::integrate
