#include "io/arrays/memory_array.hpp"

namespace fp64sim {

Array memory_array(const double* values, const Extents& shape, const Extents& strides,
                   const std::shared_ptr<const void>& owner, std::vector<Dimension> dimensions) {
  const Array::Reader read = [values, strides, owner](const Region& region, std::span<double> into) {
    const double* first = values;
    std::vector<Walk> walks;
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      first += region.start[axis] * strides[axis];
      if (region.count[axis] != 1) walks.push_back({region.count[axis], strides[axis]});
    }
    gather(first, walks, into.data());
  };
  return {shape, Extents(shape.size(), 1), [read] { return Array::Reader(read); }, {}, std::move(dimensions)};
}

}  // namespace fp64sim
