// An array of any number of axes, in a file or in memory, read a region at a time as doubles.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/core/box.hpp"
#include "io/arrays/dimension.hpp"

namespace fp64sim {

using Extents = std::vector<Index>;

Index element_count(const Extents& shape);  // saturates at 2^62

struct Region {
  Extents start;
  Extents count;
};

// Copies values that lie in memory in any order to `to`, in C order, and returns their end there.
struct Walk {
  Index count;
  Index stride;
};
double* gather(const double* from, std::span<const Walk> walks, double* to);

// Where the values of an array lie in a GPU's memory.
struct GpuValues {
  int ordinal;
  const double* data;
  Extents strides;  // in doubles, along the axes that the array was made with
};

// What was found out when the file was opened.
struct FileNotes {
  std::vector<std::filesystem::path> files;  // all that hold the values; none for an array in memory
  std::vector<std::string>
      once_ignored{};     // conventions that apply here, and that an earlier release ignored
  Index chunk_bytes = 0;  // of each, if its readers keep the chunks that they have unpacked
  std::optional<GpuValues> on_gpu{};
  Index held_bytes = 0;  // that stay in memory once any part has been read
};

class Array {
 public:
  // Fills the values of a region in C order. The file stays open as long as its reader lives.
  using Reader = std::function<void(const Region&, std::span<double>)>;

  // The axes as they lie in the file, the slowest first. A chunk can only be read whole.
  Array(Extents shape, Extents chunk, std::function<Reader()> open, FileNotes notes = {},
        std::vector<Dimension> dimensions = {});

  const Extents& shape() const { return shape_; }
  const Extents& chunk() const { return chunk_; }
  int axes() const { return static_cast<int>(shape_.size()); }
  int place_in_file(int axis) const { return place_in_file_[axis]; }  // 0 for the slowest
  bool is_reversed(int axis) const { return is_reversed_[axis]; }
  const std::vector<Dimension>& dimensions() const { return dimensions_; }
  const FileNotes& notes() const { return *notes_; }

  Array transposed(const std::vector<int>& order) const;  // as numpy.transpose
  Array reversed(int axis) const;                         // as numpy.flip
  Array at(int axis, Index index) const;                  // as numpy.take with one index: the axis goes
  Array with_axis_last(int axis) const;
  Array with_first_axis() const;  // a new one, of length 1
  Array with_three_axes() const;  // or more; missing ones go in front, as [y, x] becomes [1, y, x]
  Array with_dimension(int axis, Dimension dimension) const;
  // Opens the file now, for all of its readers, which must take turns. They add `shift` to the index on this
  // axis.
  Array kept_open(int axis, std::shared_ptr<const Index> shift) const;
  Array noting(std::string once_ignored) const;
  Reader open() const;
  std::vector<double> values() const;

 private:
  Extents shape_;
  Extents chunk_;
  std::vector<int> place_in_file_;
  std::vector<bool> is_reversed_;
  std::vector<Dimension> dimensions_;
  std::function<Reader()> open_;
  std::shared_ptr<const FileNotes> notes_;  // they may list many thousands of files
};

}  // namespace fp64sim
