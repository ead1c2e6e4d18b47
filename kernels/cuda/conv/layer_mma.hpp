#pragma once

#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {

// The schedule of kernels/templates/cuda/layer_mma.cuh, for a layer of any width on FP64 tensor cores.
Schedules layer_mma_schedules(Device& device, const Fusion& fusion);

}  // namespace fp64sim::cuda
