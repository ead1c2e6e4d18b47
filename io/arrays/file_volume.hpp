#pragma once

#include "engine/problem/array_source.hpp"
#include "io/arrays/array.hpp"

namespace fp64sim {

struct VolumeLayout {
  bool channels_first = false;
  bool x_first = false;  // the axes are x, y, z
};

// An array of three axes, or four with channels, or one item of a batch of those with five.
class FileVolume : public ArraySource {
 public:
  FileVolume(const Array& array, VolumeLayout layout, Index item = 0);

  Index3 shape() const override { return spatial(array_.shape()); }
  int channels() const override;  // saturates
  void read(const Box& box, std::span<double> values) const override;
  void scan(const Box& box, Index max_cells, const Consumer& consume) const override;

 private:
  int first_spatial_axis() const { return array_.axes() == 5 ? 1 : 0; }
  Index3 spatial(const Extents& extents) const;
  Region region(const Box& box) const;
  Index3 tile(const Index3& extent, Index max_cells) const;

  Array array_;  // [item,] z, y, x [, channel]
  Index item_;
};

}  // namespace fp64sim
