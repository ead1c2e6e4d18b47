#pragma once

#include "kernels/cuda/pipeline.hpp"
#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {

// The schedules of kernels/templates/stream.cuh that take `depth` steps of this pass in one sweep, and fit
// this card; there may be none. The depth is odd, so that the last step stores to other buffers than the
// first one reads.
Schedules stream_schedules(Device& device, const Pass& pass, const Feeds& feeds, int depth);

// They need aligned rows, and count the cells of a plane in 32 bits.
bool can_stream(const Layout& layout);

}  // namespace fp64sim::cuda
