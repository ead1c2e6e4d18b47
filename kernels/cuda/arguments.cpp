#include "kernels/cuda/arguments.hpp"

#include <array>

namespace fp64sim::cuda {

gpu::Frame frame_of(const Layout& layout, const Box& box, const Index3& tiles) {
  gpu::Frame frame{};
  for (int axis = 0; axis < 3; ++axis) {
    frame.shape[axis] = layout.shape[axis];
    frame.lo[axis] = box.lo[axis];
    frame.extent[axis] = box.extent()[axis];
    frame.stride[axis] = Index3{layout.plane, layout.row, 1}[axis];
    frame.tiles[axis] = static_cast<unsigned>(tiles[axis]);
  }
  frame.channel = layout.channel;
  frame.all_tiles = static_cast<unsigned>(product(tiles));
  return frame;
}

void add_operands(Arguments& arguments, const Layout& layout, std::span<const Launch* const> steps) {
  constexpr Index kSpare = 0;  // ends each array, since none can be empty
  for (double* buffer : steps.back()->buffers) arguments.add(buffer + layout.offset(steps.back()->box.lo));
  arguments.add(kSpare);
  for (const Launch* step : steps) {
    for (const double uniform : step->uniforms) arguments.add(uniform);
  }
  arguments.add(kSpare);
}

Arguments pass_arguments(const Layout& layout, const Launch& launch, const Index3& tiles) {
  Arguments arguments;
  arguments.add(frame_of(layout, launch.box, tiles)).add(launch.totals);
  add_operands(arguments, layout, std::array{&launch});
  return arguments;
}

bool operands_fit(const Pass& pass, int steps) {
  const std::size_t words = pass.buffers + steps * pass.uniforms + 2;
  return sizeof(gpu::Frame) + sizeof(gpu::March) + words * sizeof(double) <= Arguments::kMostBytes;
}

}  // namespace fp64sim::cuda
