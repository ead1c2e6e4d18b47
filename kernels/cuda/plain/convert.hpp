// Conversions of other libraries' arrays, on the GPU that holds them. A build without the Toolkit refuses
// them.
#pragma once

#include <span>

#include "engine/core/box.hpp"

namespace fp64sim::cuda {

struct Numbers {
  const void* data;
  int kind;  // as DLPack numbers them
  int bits;
  std::span<const Index> strides;
};

// `to` has floats of 32 or 64 bits. With `rounds`, the values are rounded to float32 in either, and this
// returns the largest finite size that they had. It has finished when it returns.
double convert(int ordinal, std::span<const Index> shape, const Numbers& from, const Numbers& to,
               bool rounds);

}  // namespace fp64sim::cuda
