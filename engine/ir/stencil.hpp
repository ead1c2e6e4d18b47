#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/ir/weight_argument.hpp"

namespace fp64sim {

enum class Method { direct, fft };

struct ChannelPair {
  int input = 0;
  int output = 0;
  bool operator==(const ChannelPair&) const = default;
};

// Neighbouring outputs that have the same taps. Each is summed in this order.
struct TapList {
  struct Tap {
    int input;
    Index3 offset;
  };
  std::vector<Tap> taps;
  int first_output = 0;
  int outputs = 1;
  std::vector<double> weights{};      // [tap][output]
  std::vector<WeightPlace> places{};  // if the weights are an argument: of each tap's first output
};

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
  // Where that product would be huge, `weights` is empty.
  std::optional<std::array<std::vector<double>, 3>> factors;
  // In place of `weights`, for a kernel that mixes only some channels. Their offsets lie within the shape.
  std::vector<TapList> lists{};
  Method method = Method::direct;
  // Where it is not 0, an FFT takes the axis in blocks that each give so many cells (fft_convolution.hpp).
  Index3 fft_block{};
  // With `factors`, its values are those lines, as [z + y + x][axis] in place of [z][y][x][input].
  std::shared_ptr<WeightArgument> argument{};
  // Empty, or for each channel of the result a scalar that is added to the finished sum, and rounded apart.
  std::vector<int> bias_scalars{};
  // The kernel that this one transposes, until the pass `adjoints` has seen to the walls.
  std::optional<int> adjoint_of{};
  bool hidden = false;  // a part of the kernel of this name, which the engine added

  // How the inputs of a gradient can change the weights: only through `factors`, or each by itself.
  enum class Varies { no, by_lines, by_taps };
  Varies varies = Varies::no;
  // Of a hidden part of such a kernel. Along each axis, the tap here that each of its taps was added to, or
  // -1. The list is empty if the part leaves out that axis's factor.
  struct Origin {
    int stencil = 0;
    std::array<std::vector<Index>, 3> places{};
  };
  std::optional<Origin> origin{};

  Index place_of(const Index3& tap, const ChannelPair& pair) const {
    return (((tap[kZ] * shape[kY] + tap[kY]) * shape[kX] + tap[kX]) * inputs + pair.input) * outputs +
           pair.output;
  }
  double weight(const Index3& tap, const ChannelPair& pair = {}) const {
    if (!weights.empty() || !factors) return weights[place_of(tap, pair)];
    return (*factors)[kZ][tap[kZ]] * (*factors)[kY][tap[kY]] * (*factors)[kX][tap[kX]];
  }

  Index3 offset(const Index3& tap) const {
    return Index3{tap[0] * dilation[0], tap[1] * dilation[1], tap[2] * dilation[2]} - center;
  }
};

}  // namespace fp64sim
