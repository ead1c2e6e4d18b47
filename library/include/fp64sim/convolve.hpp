// One conv3d, as TensorFlow or PyTorch would compute it.
#pragma once

#include "fp64sim/options.hpp"

namespace fp64sim {

// As the options of `fp64sim conv`. Triples are z, y, x.
struct ConvOptions {
  std::string padding = "same";  // or "valid", "full", or counts: "1", "0,2,2", "0:1,0:1,0:1"
  std::array<std::int64_t, 3> strides{1, 1, 1};
  std::array<std::int64_t, 3> dilations{1, 1, 1};
  // "tensorflow": data [batch][z][y][x][channel], weights [z][y][x][in][out]
  // "pytorch":    data [batch][channel][z][y][x], weights [out][in][z][y][x]
  // Without it: "tensorflow", unless the names of the axes say otherwise.
  std::optional<std::string> layout{};
  std::optional<std::string> axes{};  // how z, y and x lie in all three arrays, such as "xyz"
  std::optional<ArrayView> bias{};    // one value for each output channel
  std::int64_t groups = 1;
  // Then the weights are [z][y][x][out / groups][in] or [in][out / groups][z][y][x], and the padding crops.
  bool transpose = false;
  std::array<std::int64_t, 3> output_padding{};
  std::string boundary = "zero";  // or "periodic", "reflect", "mirror", "nearest"
  bool flip = false;
  std::optional<std::string> method{};  // "direct", "fft" or "auto"
  std::string dtype = "float64";        // "float32" rounds the results; the array still holds doubles
  std::optional<std::string> memory{};  // the most to hold of arrays that go by slabs, such as "2GB"
  // With "same": the cells from the first weight to the one that is computed, as in a config.
  std::optional<std::array<std::int64_t, 3>> center{};
};

// The input may lack the batch axis, or that and the channels, or be [y][x] or [x]. Weights of up to three
// axes act on each channel alone. The result is on the input's GPU, if it has one.
FP64SIM_API NdArray convolve(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv = {},
                             const Options& options = {});

// The same into the caller's array, whose `data` may overlap the input's. Its `write` must not change what
// the input has or reads.
FP64SIM_API void convolve_into(const OutputView& out, const ArrayView& input, const ArrayView& weights,
                               const ConvOptions& conv = {}, const Options& options = {});

// Of what `convolve` would give for arrays of these shapes.
FP64SIM_API std::vector<std::int64_t> convolved_shape(const std::vector<std::int64_t>& input,
                                                      const std::vector<std::int64_t>& weights,
                                                      const ConvOptions& conv = {});

struct WantedGradients {
  bool input = true;
  bool weights = true;
  bool bias = true;
};

struct ConvGradients {
  std::optional<NdArray> input{};
  std::optional<NdArray> weights{};
  std::optional<NdArray> bias{};
};

// The gradients of sum(convolve(input, weights, conv) * cotangent), on the cotangent's device. That of the
// input reads only the input's shape, and likewise for the weights. Theirs is summed directly, under any
// method.
FP64SIM_API ConvGradients convolve_gradients(const ArrayView& input, const ArrayView& weights,
                                             const ArrayView& cotangent, const ConvOptions& conv = {},
                                             const WantedGradients& wanted = {}, const Options& options = {});

}  // namespace fp64sim
