#pragma once

#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {

// The schedules of kernels/templates/cuda/stream.cuh that fit this card; there may be none.
Schedules stream_schedules(Device& device, const Fusion& fusion, const Layout& layout);

}  // namespace fp64sim::cuda
