// `dopri5`: the explicit pair of orders 5 and 4 of Dormand and Prince (1980). It takes six evaluations.
#pragma once

#include "engine/transform/integrate/substep.hpp"

namespace fp64sim::integrate {

EmbeddedPair dormand_prince(const Substep& substep);

}  // namespace fp64sim::integrate
