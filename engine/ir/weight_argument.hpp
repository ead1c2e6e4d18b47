// Weights that are an argument of a run, as those of `conv` are. Their zeros may shape the plan, but no other
// value does, so the same plan and kernels can take new ones.
#pragma once

#include <array>

#include "engine/core/box.hpp"

namespace fp64sim {

using WeightPlace = std::array<int, 5>;  // z, y, x, input, output

// Whoever holds a rearranged copy of the weights makes it again when it finds a new revision.
struct WeightArgument {
  Index revision = 0;            // at 0, the values are those that the plan was made with
  const double* data = nullptr;  // the caller's; valid during the steps that follow a revision
  std::array<Index, 5> strides{};

  const double* at(const WeightPlace& place) const {
    Index offset = 0;
    for (int axis = 0; axis < 5; ++axis) offset += place[axis] * strides[axis];
    return data + offset;
  }
};

inline WeightPlace weight_place(const Index3& tap, int input, int output) {
  return {static_cast<int>(tap[kZ]), static_cast<int>(tap[kY]), static_cast<int>(tap[kX]), input, output};
}

}  // namespace fp64sim
