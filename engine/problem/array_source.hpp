#pragma once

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
};

}  // namespace fp64sim
