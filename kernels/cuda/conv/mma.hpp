#pragma once

#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {

// The schedules of kernels/templates/cuda/mma.cuh, for one multi-channel convolution on FP64 tensor cores.
Schedules mma_schedules(Device& device, const Fusion& fusion);

}  // namespace fp64sim::cuda
