// One conv3d, as TensorFlow or PyTorch would compute it.
#pragma once

#include "fp64sim/options.hpp"

namespace fp64sim {

// As the options of `fp64sim conv`. Triples are z, y, x.
struct ConvOptions {
  std::string padding = "same";  // or "valid"
  std::array<std::int64_t, 3> strides{1, 1, 1};
  std::array<std::int64_t, 3> dilations{1, 1, 1};
  // "tensorflow": data [batch][z][y][x][channel], weights [z][y][x][in][out]
  // "pytorch":    data [batch][channel][z][y][x], weights [out][in][z][y][x]
  std::string layout = "tensorflow";
  std::optional<std::string> axes{};  // how z, y and x lie in all three arrays, such as "xyz"
};

// The input may lack the batch axis, or that and the channels. Weights of [z][y][x] act on each channel
// alone.
FP64SIM_API NdArray convolve(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv = {},
                             const Options& options = {});

}  // namespace fp64sim
