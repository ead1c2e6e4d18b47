// The tiles in which a convolution takes arrays that are in memory. They change no bit, so they may suit the
// machine.
#pragma once

#include "library/conv/conv_job.hpp"

namespace fp64sim {

// For a block of so many coarse cells. It is a multiple of the problem's `tile_unit`.
Index3 choose_tile(const ConvJob& job, const Index3& cells);

}  // namespace fp64sim
