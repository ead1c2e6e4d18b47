#pragma once

#include <string>

#include "kernels/cuda/stream/pipeline.hpp"

namespace fp64sim::cuda {

// The struct `Move` of kernels/templates/cuda/stream.cuh, after the levels and rules that it uses.
std::string print_pipeline(const Pipeline& pipeline, int tile_height, int tile_width);

}  // namespace fp64sim::cuda
