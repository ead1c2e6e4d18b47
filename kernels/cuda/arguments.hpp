// The arguments of the kernels in kernels/templates, as the host builds them.
#pragma once

#include <array>

#include "engine/backend/accelerator.hpp"
#include "kernels/cuda/driver/module.hpp"
#include "kernels/templates/cuda/cuda_arguments.hpp"

namespace fp64sim::cuda {

static_assert(sizeof(Total) == gpu::kTotalWords * sizeof(std::uint64_t));
static_assert(sizeof(DeviceScalars) == sizeof(gpu::Scalars) && sizeof(LoopState) == sizeof(gpu::LoopState));
static_assert(Injection::kMostSources == gpu::kMostSources);

// An array that could be empty has one element more.
inline constexpr Index kEndOfArray = 0;

// `axes` are those of the grid that the kernel takes as z, y and x. `tiles` is in that order already.
gpu::Frame frame_of(const Layout& layout, const Box& box, const Index3& tiles,
                    const std::array<int, 3>& axes = {kZ, kY, kX});

gpu::Points points_of(const CellList& list);

// A PassArguments of plain.cuh.
Arguments pass_arguments(const Layout& layout, const Launch& launch, const Index3& tiles);

// That of the pass, for a fusion of one node.
Launch as_launch(const Node& only_node, const FusedLaunch& launch);

bool pass_arguments_fit(const Pass& pass);

inline Index3 tiles_over(const Index3& extent, const Index3& tile) {
  return {ceil_div(extent[kZ], tile[kZ]), ceil_div(extent[kY], tile[kY]), ceil_div(extent[kX], tile[kX])};
}

}  // namespace fp64sim::cuda
