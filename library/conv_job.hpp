// A conv3d as a problem: one step of `output = weights(input)` with zero walls, for each item of the batch.
// Padding and strides only choose which of its cells are kept.
#pragma once

#include "fp64sim/convolve.hpp"
#include "io/config/config.hpp"

namespace fp64sim {

// The cells `first + i * stride` for each index i below `shape`.
struct KeptCells {
  Index3 first;
  Index3 stride;
  Index3 shape;

  Box within(const Box& cells) const;  // the indices of those that lie in `cells`
  Index3 cell(const Index3& index) const {
    return first + Index3{index[kZ] * stride[kZ], index[kY] * stride[kY], index[kX] * stride[kX]};
  }
};

// All that the options and the arrays' headers say.
struct ConvJob {
  static constexpr int kInput = 0, kOutput = 1;  // the fields

  // Local, and throws ConfigError.
  ConvJob(ArrayFile given_input, const ArrayFile& weights_file, const ConvOptions& conv,
          const Options& options);

  Index items() const { return input.axes() == 5 ? input.shape()[0] : 1; }
  FileVolume item(Index number) const { return {input, layout, number}; }
  Index outputs() const { return problem.fields[kOutput].channels; }
  Extents output_shape() const;

  // From the order z, y, x to that of the arrays, and back.
  Index3 as_stored(const Index3& triple) const;
  Index3 as_in_grid(const Index3& stored) const;

  VolumeLayout layout;
  bool pads;
  ArrayFile input_file;
  Array input;
  RunSettings settings;
  Problem problem;
  KeptCells kept{};
  std::vector<std::string> warnings;
};

// Collective. Refuses ranks that make different jobs or name another `output`, and logs the job's warnings.
ConvJob agreed_conv_job(const std::function<ConvJob()>& make, const std::string& output);

}  // namespace fp64sim
