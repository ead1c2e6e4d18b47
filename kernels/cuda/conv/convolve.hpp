#pragma once

#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {

// The schedules of kernels/templates/cuda/convolve.cuh that fit this pass and this card; there may be none.
Schedules convolve_schedules(Device& device, const Fusion& fusion);

}  // namespace fp64sim::cuda
