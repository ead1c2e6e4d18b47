#include "kernels/cuda/arguments.hpp"

#include <algorithm>

namespace fp64sim::cuda {

gpu::Frame frame_of(const Layout& layout, const Box& box, const Index3& tiles,
                    const std::array<int, 3>& axes) {
  gpu::Frame frame{};
  for (int i = 0; i < 3; ++i) {
    frame.shape[i] = layout.shape[axes[i]];
    frame.lo[i] = box.lo[axes[i]];
    frame.extent[i] = box.extent()[axes[i]];
    frame.stride[i] = Index3{layout.plane, layout.row, 1}[axes[i]];
    frame.tiles[i] = static_cast<unsigned>(tiles[i]);
  }
  frame.channel = layout.channel;
  frame.all_tiles = static_cast<unsigned>(product(tiles));
  return frame;
}

gpu::Points points_of(const CellList& list) {
  gpu::Points points{};
  points.offsets = list.offsets.get();
  points.weights = list.weights.get();
  points.sources = list.sources.get();
  points.count = static_cast<int>(list.cells.size());
  return points;
}

Arguments pass_arguments(const Layout& layout, const Launch& launch, const Index3& tiles) {
  Arguments arguments;
  arguments.add(frame_of(layout, launch.box, tiles)).add(launch.scalars);
  for (double* buffer : launch.buffers) arguments.add(buffer + layout.offset(launch.box.lo));
  arguments.add(kEndOfArray);
  for (const double uniform : launch.uniforms) arguments.add(uniform);
  arguments.add(kEndOfArray);
  return arguments;
}

Launch as_launch(const Node& only_node, const FusedLaunch& launch) {
  Launch plain{nullptr, launch.box, {}, launch.uniforms, launch.scalars};
  for (std::size_t i = 0; i < only_node.reads.size(); ++i)
    plain.buffers.push_back(launch.buffers[std::max(only_node.reads[i], only_node.writes[i])]);
  return plain;
}

bool pass_arguments_fit(const Pass& pass) {
  const std::size_t words = pass.buffers + pass.uniforms + 2;
  return sizeof(gpu::Frame) + sizeof(gpu::Scalars) + words * sizeof(double) <= Arguments::kMostBytes;
}

}  // namespace fp64sim::cuda
