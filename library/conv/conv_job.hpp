// All that the options of a convolution and the headers of its arrays say.
#pragma once

#include "fp64sim/convolve.hpp"
#include "io/config/config.hpp"
#include "library/conv/conv_problem.hpp"
#include "library/hardware/rank_choice.hpp"

namespace fp64sim {

struct ConvArrays {
  ArrayFile input;
  ArrayFile weights;
  std::optional<ArrayFile> bias;
};

struct ConvJob {
  // Local, and throws ConfigError.
  ConvJob(const ConvArrays& arrays, const ConvOptions& conv, const Options& options);

  Index items() const { return input.batch == PlacedArray::kAbsent ? 1 : input.array.shape()[input.batch]; }
  FileVolume item(Index number) const;

  // The output has the input's axes, and a last one for its channels if it needs that.
  int output_channel_axis() const;
  bool has_channels_first() const;
  Extents output_shape() const;

  Reading reading;
  ArrayFile input_file;
  PlacedArray input;
  std::string stored_order;
  RunSettings settings;
  ConvLayer layer;
  std::optional<ConvProblem> lowered;
  bool single_precision;
  std::optional<double> memory;  // in bytes, for each process
  std::vector<std::string> warnings;
  std::vector<Fact> facts;  // that ranks have to agree on
};

// Collective. Makes the job on each rank, with further ranks in this process if they are asked for or pay,
// and calls `work` there. Refuses ranks that make different jobs or name another `output`, and logs the job's
// warnings.
void run_conv_job(const std::function<ConvJob()>& make, const std::string& output, Caller caller,
                  const std::function<void(ConvJob&, int member)>& work);

}  // namespace fp64sim
