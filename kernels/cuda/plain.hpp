#pragma once

#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {

// The schedule of kernels/templates/plain.cuh for each pass, all compiled at once.
Schedules plain_schedules(Device& device, std::span<const Pass> passes);

double plain_clocks(const Traits& traits, const Work& work, const Index3& extent);

}  // namespace fp64sim::cuda
