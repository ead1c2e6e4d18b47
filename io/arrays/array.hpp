// An array of any number of axes in a file, read a region at a time as doubles.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "engine/core/box.hpp"

namespace fp64sim {

using Extents = std::vector<Index>;

Index element_count(const Extents& shape);  // saturates at 2^62

struct Region {
  Extents start;
  Extents count;
};

class Array {
 public:
  // Fills the values of a region in C order. The file stays open as long as its reader lives.
  using Reader = std::function<void(const Region&, std::span<double>)>;

  // The axes as they lie in the file, the slowest first. A chunk can only be read whole.
  Array(Extents shape, Extents chunk, std::function<Reader()> open);

  const Extents& shape() const { return shape_; }
  const Extents& chunk() const { return chunk_; }
  int axes() const { return static_cast<int>(shape_.size()); }
  int place_in_file(int axis) const { return place_in_file_[axis]; }  // 0 for the slowest

  Array transposed(const std::vector<int>& order) const;  // as numpy.transpose
  Reader open() const;
  std::vector<double> values() const;

 private:
  Extents shape_;
  Extents chunk_;
  std::vector<int> place_in_file_;
  std::function<Reader()> open_;
};

}  // namespace fp64sim
