// All that the options of a convolution and the headers of its arrays say.
#pragma once

#include "fp64sim/convolve.hpp"
#include "io/config/config.hpp"
#include "library/conv/conv_problem.hpp"

namespace fp64sim {

struct ConvArrays {
  ArrayFile input;
  ArrayFile weights;
  std::optional<ArrayFile> bias;
};

struct ConvJob {
  // Local, and throws ConfigError.
  ConvJob(const ConvArrays& arrays, const ConvOptions& conv, const Options& options);

  Index items() const { return input.axes() == 5 ? input.shape()[0] : 1; }
  FileVolume item(Index number) const { return {input, layout, number}; }
  bool output_has_channels() const;  // as an axis
  Extents output_shape() const;

  // From the order z, y, x to that of the arrays, and back.
  Index3 as_stored(const Index3& triple) const;
  Index3 as_in_grid(const Index3& stored) const;

  VolumeLayout layout;
  ArrayFile input_file;
  Array input;
  RunSettings settings;
  ConvLayer layer;
  std::optional<ConvProblem> lowered;
  bool single_precision;
  std::vector<std::string> warnings;
  std::vector<Fact> facts;  // that ranks have to agree on
};

// Collective. Refuses ranks that make different jobs or name another `output`, and logs the job's warnings.
ConvJob agreed_conv_job(const std::function<ConvJob()>& make, const std::string& output);

}  // namespace fp64sim
