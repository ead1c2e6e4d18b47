// The arguments of the kernels in kernels/templates, as the host builds them.
#pragma once

#include <span>

#include "engine/run/backend.hpp"
#include "kernels/cuda/module.hpp"
#include "kernels/templates/cuda_arguments.hpp"

namespace fp64sim::cuda {

static_assert(sizeof(Total) == gpu::kTotalWords * sizeof(std::uint64_t));

gpu::Frame frame_of(const Layout& layout, const Box& box, const Index3& tiles);

// Adds the buffers of the last step, then the uniforms of every step.
void add_operands(Arguments& arguments, const Layout& layout, std::span<const Launch* const> steps);

// A PassArguments of plain.cuh.
Arguments pass_arguments(const Layout& layout, const Launch& launch, const Index3& tiles);

// Whether a kernel's argument has room for this many steps of the pass.
bool operands_fit(const Pass& pass, int steps);

inline Index3 tiles_over(const Index3& extent, const Index3& tile) {
  return {ceil_div(extent[kZ], tile[kZ]), ceil_div(extent[kY], tile[kY]), ceil_div(extent[kX], tile[kX])};
}

}  // namespace fp64sim::cuda
