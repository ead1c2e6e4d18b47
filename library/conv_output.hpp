// Where `fp64sim conv` finds its arrays and leaves its result.
#pragma once

#include <functional>
#include <string>

#include "io/arrays/array_file.hpp"
#include "io/records/disk.hpp"

namespace fp64sim {

// "FILE" or "FILE:DATASET".
ArrayFile array_file_named(const std::string& text);

// Takes values at their places in the array, in C order, and joins neighbours into one write.
class OutputWriter {
 public:
  OutputWriter(const disk::Path& path, Index first_byte);
  std::span<double> claim(Index place, Index count);  // to fill before the next call
  void finish();

 private:
  void flush();

  disk::File file_;
  Index first_byte_;
  Index first_place_ = 0;
  std::vector<double> pending_;
};

// Collective. Makes a float64 array in a .npy or HDF5 file, whose values the ranks give in `fill`. An HDF5
// file keeps its other contents. Whatever fails, the file is whole: either the old one or the new.
void write_output(const ArrayFile& file, const Extents& shape,
                  const std::function<void(OutputWriter&)>& fill);

}  // namespace fp64sim
