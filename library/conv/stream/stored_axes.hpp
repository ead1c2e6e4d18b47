// How the batch, the cells and the channels of a convolution's array lie in its file.
#pragma once

#include "engine/backend/view.hpp"
#include "library/conv/conv_job.hpp"

namespace fp64sim {

// Slabs keep the file's order of axes, so that values are rearranged only once, in the copy to or from a
// field.
struct StoredAxes {
  static StoredAxes of_input(const ConvJob& job);
  static StoredAxes of_output(const ConvJob& job,
                              Extents chunk);  // without a chunk, any cell is written alone

  Index chunk_along(int axis) const { return space[axis] == kAbsent ? 1 : chunk[space[axis]]; }
  Index items_in_chunk() const { return batch == kAbsent ? 1 : chunk[batch]; }
  int slowest_axis() const;  // of z, y and x, among those with several cells

  // With all channels.
  Region region(Index first_item, Index items, const Box& cells) const;
  // One item of such a region, whose values are at `data`.
  View view(double* data, const Region& region, Index item, const Box& cells) const;

  static constexpr int kAbsent = PlacedArray::kAbsent;
  Extents shape;  // the slowest axis first
  Extents chunk;
  std::array<int, 3> space;
  int channels;
  int batch;
};

Array in_stored_order(const Array& array);

}  // namespace fp64sim
