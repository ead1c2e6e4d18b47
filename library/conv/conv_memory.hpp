// The convolution of arrays that are in memory, for callers that have brought them there.
#pragma once

#include "library/conv/conv_job.hpp"

namespace fp64sim {

ConvJob job_for_arrays(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                       const Options& options);

// For a call in a Session. The weights and the bias are on the host. So is the input, or else on the GPU that
// the options `runs_on`. Given an `out`, it fills that and returns nothing. That is in the same memory as the
// input and apart from it, and is not for float32 or for several processes.
std::optional<NdArray> convolve_in_memory(const ArrayView& input, const ArrayView& weights,
                                          const ConvOptions& conv, const Options& options,
                                          const OutputView* out = nullptr);

}  // namespace fp64sim
