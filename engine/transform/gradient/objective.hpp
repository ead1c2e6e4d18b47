// A gradient's objective, which the earlier passes took for a monitor, as stages that can be taken back.
#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim::gradient {

// Removes it from the monitors. The stages set the scalar `Gradient::value`, and first bring up to date what
// an integration's `before` sets, if the objective or a caller reads that.
Stages take_objective(Problem& problem, Monitors& monitors);

}  // namespace fp64sim::gradient
