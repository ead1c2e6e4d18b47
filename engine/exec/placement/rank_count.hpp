// How many of a node's devices a plan should be split over.
#pragma once

#include "engine/backend/backend.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// False if a step is so short on any device that one exchange would outlast it. This needs no backend.
bool could_gain_from_devices(const Plan& plan);

// By the cost model of `backend`, which has an accelerator and stands for each of `most` devices. Four times
// the devices must at least halve the time, unless the plan does not fit on fewer.
int ranks_that_pay(const Plan& plan, Backend& backend, int most);

}  // namespace fp64sim
