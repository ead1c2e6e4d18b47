// A convolution that is ready to run on any arrays of its shapes, and with new weights and biases.
#pragma once

#include <array>
#include <vector>

#include "library/conv/conv_cache.hpp"
#include "library/conv/conv_run.hpp"

namespace fp64sim {

class ReadyLayer : public KeptConv {
 public:
  // Collective. The job was made from these weights and options.
  ReadyLayer(ConvJob&& job, const ArrayView& weights, const ConvOptions& conv);

  // For arrays that give the same ConvKey. False if these weights would get another method.
  bool take(const ArrayView& weights, const ConvOptions& conv);

  const ConvJob& job() const { return job_; }  // its arrays must not be read
  ConvRun& run() { return run_; }
  Instance& instance() override { return run_.instance(); }

 private:
  bool take_factors(WeightArgument& weights);

  ConvJob job_;
  ConvRun run_;
  Index first_weight_ = 0;  // these two lead from the caller's weights to the layer's
  std::array<Index, 5> weight_strides_{};
  std::vector<double> lines_;        // the factors, if it has any
  std::vector<double> transformed_;  // the weights whose spectra an FFT holds
};

}  // namespace fp64sim
