#pragma once

#include "engine/ir/array_source.hpp"
#include "io/arrays/axis_order.hpp"

namespace fp64sim {

struct VolumeLayout {
  bool channels_first = false;
  AxisOrder order{};
};

// The axis of an array at which the three of space begin.
int first_spatial_axis(const Array& array, bool channels_first);

// An array of up to three axes, or four with channels, or one item of a batch of those with five.
class FileVolume : public ArraySource {
 public:
  FileVolume(const Array& array, const VolumeLayout& layout, Index item = 0);

  Index3 shape() const override { return spatial(array_.shape()); }
  int channels() const override;  // saturates
  void read(const Box& box, std::span<double> values) const override;
  std::vector<Box> tiles(const Box& box, Index max_cells) const override;
  void scan(const Box& box, Index max_cells, const Consumer& consume) const override;

  const FileNotes& notes() const { return array_.notes(); }

 private:
  int z_axis() const { return array_.axes() == 5 ? 1 : 0; }
  Index3 spatial(const Extents& extents) const;
  Region region(const Box& box) const;
  Index3 tile(const Index3& extent, Index max_cells) const;

  Array array_;  // [item,] z, y, x [, channel]
  Index item_;
};

}  // namespace fp64sim
