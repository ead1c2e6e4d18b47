#pragma once

#include "engine/ir/array_source.hpp"
#include "io/arrays/axis_order.hpp"

namespace fp64sim {

// An array in the grid's order, or one item of it if it is a batch.
class FileVolume : public ArraySource {
 public:
  explicit FileVolume(const PlacedArray& placed, Index item = 0)
      : placed_(placed), array_(placed.in_grid_order()), item_(item) {}

  Index3 shape() const override { return spatial(array_.shape()); }
  int channels() const override;  // saturates
  void read(const Box& box, std::span<double> values) const override;
  std::optional<OnGpu> on_gpu() const override;
  std::vector<Box> tiles(const Box& box, Index max_cells) const override;
  void scan(const Box& box, Index max_cells, const Consumer& consume) const override;

  const PlacedArray& placed() const { return placed_; }
  const FileNotes& notes() const { return array_.notes(); }

 private:
  int z_axis() const { return array_.axes() == 5 ? 1 : 0; }
  Index3 spatial(const Extents& extents) const;
  Region region(const Box& box) const;
  Index3 tile(const Index3& extent, Index max_cells) const;

  PlacedArray placed_;
  Array array_;  // [item,] z, y, x [, channel]
  Index item_;
};

}  // namespace fp64sim
