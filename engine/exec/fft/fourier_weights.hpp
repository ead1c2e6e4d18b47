// The numbers that the host works out for a FFT convolution, with the same bits on every machine.
#pragma once

#include <complex>
#include <vector>

#include "engine/plan/layout.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// The cosine and sine of 2 pi j / `turn`, for a j of 0 or more. A negative `turn` goes clockwise.
std::complex<double> root_of_unity(Index j, Index turn);
std::vector<double> roots_of_unity(Index count, Index turn);  // for j from 0 up to `count`

// Adds the weights of one pair of channels to `values`, a block of the padded array with its imaginary parts
// one channel on. They are placed and scaled so that the product of the spectra transforms back to the
// result.
void place_weights(const Stencil& stencil, const FftConvolution& fft, const ChannelPair& pair,
                   const Layout& layout, double* values);

}  // namespace fp64sim
