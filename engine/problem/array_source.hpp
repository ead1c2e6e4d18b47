#pragma once

#include <functional>
#include <span>

#include "engine/core/box.hpp"

namespace fp64sim {

// A volume in a file, which each rank reads a box at a time, on its own.
class ArraySource {
 public:
  virtual ~ArraySource() = default;
  virtual Index3 shape() const = 0;
  virtual int channels() const = 0;
  // Fills `values` as [z][y][x][channel].
  virtual void read(const Box& box, std::span<double> values) const = 0;

  // Reads a large box in pieces of at most `max_cells`, cut to suit the file: slabs along z would decompress
  // a chunk many times, and pick a Fortran-order file apart value by value.
  using Consumer = std::function<void(const Box& piece, std::span<const double> values)>;
  virtual void scan(const Box& box, Index max_cells, const Consumer& consume) const {
    std::vector<double> values;
    for (const Box& piece : slabs(box, max_cells)) {
      values.resize(piece.cells() * channels());
      read(piece, values);
      consume(piece, values);
    }
  }
};

}  // namespace fp64sim
