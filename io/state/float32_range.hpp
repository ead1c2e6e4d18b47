// Whether values can be stored in float32.
#pragma once

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <span>

#include "engine/parallel/world.hpp"

namespace fp64sim {

// The largest finite size among them, or `so_far` if that is larger.
inline double largest_finite(std::span<const double> values, double so_far = 0) {
  for (const double value : values) so_far = std::max(so_far, std::isfinite(value) ? std::abs(value) : 0);
  return so_far;
}

// Collective. Sizes are in the order of their bits.
inline double largest_on_any_rank(double largest) {
  return std::bit_cast<double>(world::all_reduce(std::bit_cast<std::int64_t>(largest), world::Combine::max));
}

// The largest value neither overflows nor loses its digits to underflow.
inline bool fits_float32(double largest) {
  constexpr double kRoundsToInfinity = 0x1.FFFFFFp127;
  return largest == 0 || (largest >= FLT_MIN && largest < kRoundsToInfinity);
}

}  // namespace fp64sim
