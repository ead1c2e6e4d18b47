// The gradient by a field's starting values, in the shape and order of the array that gave those.
#pragma once

#include <optional>
#include <string>

#include "engine/backend/box_copy.hpp"
#include "engine/exec/state.hpp"
#include "engine/ir/problem.hpp"
#include "fp64sim/array.hpp"
#include "io/arrays/array.hpp"

namespace fp64sim {

class FieldGradient {
 public:
  // As the input is, or else with the grid's axes, and the channels last.
  FieldGradient(const Problem& problem, int field, bool as_given);

  const Extents& shape() const { return shape_; }
  int channels() const { return channels_; }  // of the input, which may be stretched to the field's
  bool is_in_grid_order() const;
  Index place_of(const Index3& cell, int channel) const;

  NdArray whole(State& state) const;  // collective

  // Whether it has three axes of space, and then its channels if there are several. If so, the next three
  // serve.
  bool is_volume() const;
  Box in_array(const Box& cells) const;
  Index3 volume_shape() const { return in_array(grid_).extent(); }
  void read(State& state, const Box& part, std::span<double> values) const;  // `part` is of the array

 private:
  // Of an array that holds just these cells.
  struct Places {
    Index first = 0;
    BoxCopy::Index4 strides{};
  };
  Places places_in(const Box& cells) const;
  Box reversed(Box cells) const;
  void copy(State& state, const Box& cells, const Box& held, double* array) const;

  Box grid_;
  std::optional<int> cotangent_;
  int field_channels_;
  int channels_;
  Extents shape_;
  std::array<int, 4> axes_{3, 0, 1, 2};  // of the array, for the channels, z, y and x; -1 if it has none
  std::string reversed_;
};

}  // namespace fp64sim
