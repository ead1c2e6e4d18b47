// What taking a stage back adds to the cotangents of the values that it read.
#pragma once

#include <compare>
#include <map>
#include <utility>
#include <vector>

#include "engine/transform/gradient/workspace.hpp"

namespace fp64sim::gradient {

struct Level {
  static constexpr int kAtStart = -1;  // the present level as the step began, which then became t-1
  int field;
  int back = 0;  // k in u[t-k]
  auto operator<=>(const Level&) const = default;
};

// A scalar, or one channel of a param.
struct Uniform {
  Quantity quantity;
  int channel = 0;
  auto operator<=>(const Uniform&) const = default;
};

using Addends = std::vector<Expression>;

struct Shares {
  std::map<Level, std::map<int, Addends>> fields;  // by channel
  std::map<Uniform, Addends> in_cells;             // to be summed over the grid
  std::map<Uniform, Addends> once;
  std::map<int, Addends> gathered;  // by field
};

}  // namespace fp64sim::gradient
