#include "library/conv/stream/stored_axes.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace fp64sim {

Array in_stored_order(const Array& array) {
  std::vector<int> order(array.axes());
  for (int axis = 0; axis < array.axes(); ++axis) order[array.place_in_file(axis)] = axis;
  return array.transposed(order);
}

StoredAxes StoredAxes::of_input(const ConvJob& job) {
  const PlacedArray& input = job.input;
  const auto place = [&](int axis) { return axis == kAbsent ? kAbsent : input.array.place_in_file(axis); };
  const Array stored = in_stored_order(input.array);
  Extents chunk = stored.chunk();
  for (int axis = 0; axis < stored.axes(); ++axis) chunk[axis] = std::min(chunk[axis], stored.shape()[axis]);
  const auto [z, y, x] = input.space;
  return {stored.shape(), chunk, {place(z), place(y), place(x)}, place(input.channels), place(input.batch)};
}

StoredAxes StoredAxes::of_output(const ConvJob& job, Extents chunk) {
  const Extents shape = job.output_shape();
  chunk.resize(shape.size(), 1);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    chunk[axis] = std::clamp<Index>(chunk[axis], 1, shape[axis]);
  return {shape, std::move(chunk), job.input.space, job.output_channel_axis(), job.input.batch};
}

int StoredAxes::slowest_axis() const {
  return *std::ranges::min_element(kArrayOrder, {}, [&](int axis) {
    return space[axis] == kAbsent || shape[space[axis]] == 1 ? std::ssize(shape) : space[axis];
  });
}

Region StoredAxes::region(Index first_item, Index items, const Box& cells) const {
  Region result{Extents(shape.size()), shape};
  const auto narrow = [&](int axis, Index start, Index count) {
    if (axis != kAbsent) result.start[axis] = start, result.count[axis] = count;
  };
  narrow(batch, first_item, items);
  for (const int axis : {kZ, kY, kX}) narrow(space[axis], cells.lo[axis], cells.extent()[axis]);
  return result;
}

View StoredAxes::view(double* data, const Region& region, Index item, const Box& cells) const {
  const auto stride = [&](int axis) {
    return axis == kAbsent ? 0 : element_count({region.count.begin() + axis + 1, region.count.end()});
  };
  return {batch == kAbsent ? data : data + (item - region.start[batch]) * stride(batch),
          cells,
          {stride(channels), stride(space[kZ]), stride(space[kY]), stride(space[kX])}};
}

}  // namespace fp64sim
