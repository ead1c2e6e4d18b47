// Whether a kernel is cheaper by FFT or directly. That follows from the config alone, since it changes the
// bits.
#pragma once

#include "engine/core/limits.hpp"
#include "engine/ir/stencil.hpp"

namespace fp64sim {

// The least length from `cells` on that has no prime factor above 5.
Index fft_length(Index cells);

// The estimated time of the direct method over that of the FFT, on a grid of this shape.
double gain_from_fft(const Stencil& stencil, const Index3& grid);

// Past this gain, a user who has chosen no method is told of the FFT.
inline constexpr double kGainWorthANote = 3;

// The FFT turns exact zeros into noise, so it is never chosen unasked. Where a wide kernel would be very slow
// without it, the user has to choose.
inline bool needs_a_method(Index reach, double gain) {
  constexpr double kMostGainForgone = 30;
  return reach > limits::kReach && gain > kMostGainForgone;
}

}  // namespace fp64sim
