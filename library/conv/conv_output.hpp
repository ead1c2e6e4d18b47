// Where `fp64sim conv` finds its arrays and leaves its result.
#pragma once

#include <functional>
#include <string>

#include "io/arrays/array_file.hpp"
#include "io/folder/disk.hpp"

namespace fp64sim {

// "FILE" or "FILE:DATASET", which may be an array of a .npz.
ArrayFile array_file_named(const std::string& text);

struct OutputFormat {
  bool single_precision = false;
  // Which axis, if any, a TIFF is to show as channels: the one before those of space, or the last.
  bool channels_first = false;
  bool has_channels = false;
  bool has_times = false;  // as its first axis
};

// Takes regions of the array, in any order.
class OutputWriter {
 public:
  OutputWriter(const disk::Path& path, Index first_byte, Extents shape, bool single_precision);
  void write(const Region& region, std::span<const double> values);
  void finish();

 private:
  template <class Number>
  void write_stretch(Index place, std::span<const Number> values);

  disk::File file_;
  Index first_byte_;
  Extents shape_;
  bool single_precision_;
  std::vector<float> rounded_;
  Index unsynced_bytes_ = 0;
};

// Collective. Refuses a result that float32 cannot hold. Each rank gives the largest size among its values.
void require_room_in_float32(double largest);

// Collective. Makes an array in a .npy, TIFF or HDF5 file, whose values the ranks give in `fill`. An HDF5
// file keeps its other contents. Whatever fails, the file is whole: either the old one or the new.
void write_output(const ArrayFile& file, const Extents& shape, const std::function<void(OutputWriter&)>& fill,
                  const OutputFormat& format = {});

}  // namespace fp64sim
