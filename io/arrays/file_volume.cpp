#include "io/arrays/file_volume.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace fp64sim {
namespace {

std::vector<int> standard_order(int axes, VolumeLayout layout) {
  std::vector<int> order(axes);
  std::iota(order.begin(), order.end(), 0);
  const auto first = order.begin() + (axes == 5 ? 1 : 0);
  if (layout.channels_first && axes > 3) std::rotate(first, first + 1, order.end());
  if (layout.x_first) std::reverse(first, first + 3);
  return order;
}

}  // namespace

FileVolume::FileVolume(const Array& array, VolumeLayout layout, Index item)
    : array_(array.transposed(standard_order(array.axes(), layout))), item_(item) {}

int FileVolume::channels() const {
  if (array_.axes() == 3) return 1;
  return static_cast<int>(std::min<Index>(array_.shape().back(), std::numeric_limits<int>::max()));
}

Index3 FileVolume::spatial(const Extents& extents) const {
  const int first = first_spatial_axis();
  return {extents[first], extents[first + 1], extents[first + 2]};
}

Region FileVolume::region(const Box& box) const {
  Region result{Extents(array_.axes()), array_.shape()};
  result.start[0] = item_;
  result.count[0] = 1;
  for (const int axis : {kZ, kY, kX}) {
    result.start[first_spatial_axis() + axis] = box.lo[axis];
    result.count[first_spatial_axis() + axis] = box.extent()[axis];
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
    return array_.place_in_file(first_spatial_axis() + a) > array_.place_in_file(first_spatial_axis() + b);
  });
  for (const int axis : axes) {
    size[axis] *= std::clamp<Index>(max_cells / product(size), 1, ceil_div(extent[axis], size[axis]));
  }
  return size;
}

void FileVolume::scan(const Box& box, Index max_cells, const Consumer& consume) const {
  if (box.empty()) return;
  const Index3 chunk = spatial(array_.chunk());
  Index3 first{};
  for (const int axis : {kZ, kY, kX}) first[axis] = box.lo[axis] / chunk[axis] * chunk[axis];
  const Index3 size = tile(box.hi - first, max_cells);
  const Array::Reader reader = array_.open();
  std::vector<double> values;
  for (Index z = first[kZ]; z < box.hi[kZ]; z += size[kZ]) {
    for (Index y = first[kY]; y < box.hi[kY]; y += size[kY]) {
      for (Index x = first[kX]; x < box.hi[kX]; x += size[kX]) {
        for (const Box& piece : slabs(intersect(box, Box{{}, size}.shifted({z, y, x})), max_cells)) {
          values.resize(piece.cells() * channels());
          reader(region(piece), values);
          consume(piece, values);
        }
      }
    }
  }
}

}  // namespace fp64sim
