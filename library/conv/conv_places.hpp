// Convolutions whose arrays are on a GPU, or go a slab at a time, or whose result goes to the caller's array.
#pragma once

#include "library/conv/conv_job.hpp"

namespace fp64sim {

inline bool is_on_host(const ArrayView& view) { return !view.gpu && !view.read; }

// As `convolve`, for arrays that are not all `is_on_host`.
NdArray convolve_from_anywhere(const ArrayView& input, const ArrayView& weights, const ConvOptions& conv,
                               const Options& options);

// Throws ConfigError unless `out` can take the job's result. Returns its strides.
Extents require_fit(const OutputView& out, const ConvJob& job);

}  // namespace fp64sim
