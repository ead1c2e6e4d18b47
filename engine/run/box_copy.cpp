#include "engine/run/box_copy.hpp"

#include <algorithm>

namespace fp64sim {

void copy_on_host(const BoxCopy& copy) {
  constexpr Index kWorthThreads = 1 << 14;
  const Index channels = copy.extent[0];
  const Index length = copy.extent[3];
  constexpr Index kShortRow = 16;
  const Index rows_ahead = ceil_div(32, channels);
  const auto copy_row = [&](Index z, Index y) {
    // Channels go inside the rows, so that an interleaved row is fetched once.
    for (Index channel = 0; channel < channels; ++channel) {
      const auto start = [&](const BoxCopy::Index4& by) { return channel * by[0] + z * by[1] + y * by[2]; };
      const double* from = copy.from + start(copy.from_strides);
      double* to = copy.to + start(copy.to_strides);
      if (length <=
          kShortRow) {  // a face across x: every row is a cache miss that the hardware won't foresee
        __builtin_prefetch(from + rows_ahead * copy.from_strides[2], 0, 2);
        __builtin_prefetch(to + rows_ahead * copy.to_strides[2], 1, 2);
      }
      if (copy.from_strides[3] == 1 && copy.to_strides[3] == 1 && length > 8) {
        std::copy_n(from, length, to);
      } else {
        for (Index x = 0; x < length; ++x) to[x * copy.to_strides[3]] = from[x * copy.from_strides[3]];
      }
    }
  };
#pragma omp parallel for collapse(2) \
    schedule(static) if (channels * copy.extent[1] * copy.extent[2] * length > kWorthThreads)
  for (Index z = 0; z < copy.extent[1]; ++z) {
    for (Index y = 0; y < copy.extent[2]; ++y) copy_row(z, y);
  }
}

}  // namespace fp64sim
