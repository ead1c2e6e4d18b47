#include "io/arrays/file_volume.hpp"

#include <algorithm>
#include <limits>

namespace fp64sim {

int FileVolume::channels() const {
  if (array_.axes() == 3) return 1;
  return static_cast<int>(std::min<Index>(array_.shape().back(), std::numeric_limits<int>::max()));
}

// An array that has lost an axis, as to `frame`, is read on the host.
std::optional<ArraySource::OnGpu> FileVolume::on_gpu() const {
  const Array& array = placed_.array;
  const std::optional<GpuValues>& values = array.notes().on_gpu;
  if (!values || std::ssize(values->strides) != array.axes()) return std::nullopt;
  const auto stride = [&](int axis) {
    return axis == PlacedArray::kAbsent || array.shape()[axis] == 1
               ? 0
               : values->strides[array.place_in_file(axis)];
  };
  OnGpu place{values->ordinal, values->data + item_ * stride(placed_.batch), {stride(placed_.channels)}};
  for (const int axis : {kZ, kY, kX}) {
    Index& step = place.strides[1 + axis] = stride(placed_.space[axis]);
    if (step == 0 || placed_.reversed.find(kAxisNames[axis]) == std::string::npos) continue;
    place.data += (array.shape()[placed_.space[axis]] - 1) * step;
    step = -step;
  }
  return place;
}

Index3 FileVolume::spatial(const Extents& extents) const {
  const int first = z_axis();
  return {extents[first], extents[first + 1], extents[first + 2]};
}

Region FileVolume::region(const Box& box) const {
  Region result{Extents(array_.axes()), array_.shape()};
  result.start[0] = item_;
  result.count[0] = 1;
  for (const int axis : {kZ, kY, kX}) {
    result.start[z_axis() + axis] = box.lo[axis];
    result.count[z_axis() + axis] = box.extent()[axis];
  }
  return result;
}

void FileVolume::read(const Box& box, std::span<double> values) const {
  if (!box.empty()) array_.open()(region(box), values);
}

// Whole chunks, as many as fit, along the axes that run fastest in the file first.
Index3 FileVolume::tile(const Index3& extent, Index max_cells) const {
  constexpr Index kShortestRow = 16;  // fields are stored in rows along x, whatever the file does
  Index3 size = spatial(array_.chunk());
  size[kX] = round_up(std::min({kShortestRow, extent[kX], max_cells}), size[kX]);
  std::array axes{kZ, kY, kX};
  std::sort(axes.begin(), axes.end(), [&](int a, int b) {
    return array_.place_in_file(z_axis() + a) > array_.place_in_file(z_axis() + b);
  });
  for (const int axis : axes) {
    size[axis] *= std::clamp<Index>(max_cells / product(size), 1, ceil_div(extent[axis], size[axis]));
  }
  return size;
}

std::vector<Box> FileVolume::tiles(const Box& box, Index max_cells) const {
  if (box.empty()) return {};
  const Index3 chunk = spatial(array_.chunk());
  Index3 first{};
  for (const int axis : {kZ, kY, kX}) {
    const Index edge_of_a_chunk = array_.is_reversed(z_axis() + axis) ? shape()[axis] : 0;
    first[axis] = box.lo[axis] - wrap(box.lo[axis] - edge_of_a_chunk, chunk[axis]);
  }
  const Index3 size = tile(box.hi - first, max_cells);
  std::vector<Box> all;
  for (Index z = first[kZ]; z < box.hi[kZ]; z += size[kZ]) {
    for (Index y = first[kY]; y < box.hi[kY]; y += size[kY]) {
      for (Index x = first[kX]; x < box.hi[kX]; x += size[kX]) {
        all.push_back(intersect(box, Box{{}, size}.shifted({z, y, x})));
      }
    }
  }
  return all;
}

void FileVolume::scan(const Box& box, Index max_cells, const Consumer& consume) const {
  if (box.empty()) return;
  const Array::Reader reader = array_.open();
  std::vector<double> values;
  for (const Box& tile : tiles(box, max_cells)) {
    for (const Box& piece : slabs(tile, max_cells)) {
      values.resize(piece.cells() * channels());
      reader(region(piece), values);
      consume(piece, values);
    }
  }
}

}  // namespace fp64sim
