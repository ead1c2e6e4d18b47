#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/box.hpp"

namespace fp64sim {

// What a config calls a kernel: K(u)[p] = sum over q of w[q] * u[p + q * dilation - center].
struct Stencil {
  std::string name;
  Index3 shape{1, 1, 1};
  bool mixes_channels = false;  // five axes; otherwise it acts on each channel alone
  int inputs = 1;
  int outputs = 1;
  std::vector<double> weights;  // [z][y][x][input][output]
  Index3 dilation{1, 1, 1};
  Index3 center{};
  // If the weights were given as an outer product: one line per axis, whose product is `weights` to rounding.
  std::optional<std::array<std::vector<double>, 3>> factors;

  Index3 offset(const Index3& tap) const {
    return Index3{tap[0] * dilation[0], tap[1] * dilation[1], tap[2] * dilation[2]} - center;
  }
};

}  // namespace fp64sim
