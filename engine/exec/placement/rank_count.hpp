// How many of a node's devices a plan should be split over.
#pragma once

#include <optional>

#include "engine/backend/backend.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// These need no backend.
// False if the host would finish the run, or so much traffic and arithmetic, before a device had started.
bool could_gain_from_a_device(const Plan& plan);
bool could_gain_from_a_device(double bytes, double flops);
// False if a step is so short on any device that one exchange would outlast it.
bool could_gain_from_devices(const Plan& plan);

// By the cost model of `backend`, which has an accelerator and stands for each of `most` devices. Four times
// the devices must at least halve the time, unless the plan does not fit on fewer. None if it fits on no
// count.
std::optional<int> ranks_that_pay(const Plan& plan, Backend& backend, int most);

}  // namespace fp64sim
