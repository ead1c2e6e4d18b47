// How the ranks share a FFT convolution's padded array. A line is always transformed whole, on one rank, so
// the split changes between axes, and cannot change the bits.
#pragma once

#include <vector>

#include "engine/parallel/decomposition.hpp"
#include "engine/plan/layout.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// One split, and the axes that are transformed in it.
struct Pencils {
  Decomposition blocks;  // of the complex array; there may be fewer than ranks
  std::vector<int> axes;

  Layout layout(int rank, const StorageOrder& order) const;  // its block is empty on a rank without one
};

std::vector<Pencils> choose_pencils(const FourierShape& shape, int ranks);  // in the forward order

// The channels that a FFT convolution works on. A mixing kernel keeps its outputs after its inputs.
int working_channels(const Plan& plan, const FftConvolution& fft);

// On the rank that needs most: the padded arrays, the spectra and the messages.
double fft_bytes(const Plan& plan, int ranks);

}  // namespace fp64sim
