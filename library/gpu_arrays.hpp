// Arrays in a GPU's memory: where work on them runs, and their copies and conversions.
// Each call first waits for the GPU's default stream, and has finished when it returns.
#pragma once

#include <optional>

#include "fp64sim/options.hpp"

namespace fp64sim {

// For an input on a GPU: the backend cuda on that card, unless the options choose other hardware.
Options options_for(const ArrayView& input, Options options);
// Whether such options give one rank on that card, which then needs no copy on the host.
bool runs_on(int gpu, const Options& options);

// A copy in C order, on that GPU or else on the host. The view may be anywhere.
NdArray moved_to(const ArrayView& view, std::optional<int> gpu);

// Another library's array.
struct GpuNumbers {
  int gpu;
  void* data;
  int kind;  // as DLPack numbers them: an integer, a float or a boolean, of 8 to 64 bits
  int bits;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  // in numbers
};
NdArray widened(const GpuNumbers& numbers);
GpuNumbers numbers_of(const ArrayView& view);  // which is on a GPU
// `to` has floats of 32 or 64 bits, and the same shape and GPU.
void copy_on_gpu(const GpuNumbers& from, const GpuNumbers& to);
// In place. Returns the largest finite size that the values had.
double round_on_gpu(const NdArray& array);

}  // namespace fp64sim
