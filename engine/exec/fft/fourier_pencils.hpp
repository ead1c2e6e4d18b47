// How the ranks share an array that is transformed. A line is always transformed whole, on one rank, so
// the split changes between axes, and cannot change the bits.
#pragma once

#include <vector>

#include "engine/exec/exchange/redistribution.hpp"
#include "engine/parallel/decomposition.hpp"
#include "engine/plan/layout.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// One split, and the axes that are transformed in it.
struct Pencils {
  Decomposition blocks;  // there may be fewer than ranks
  std::vector<int> axes;

  Layout layout(int rank, const StorageOrder& order) const;  // its block is empty on a rank without one
};

// For these axes in turn. They follow `first`, whose last split serves as far as it can.
std::vector<Pencils> choose_pencils(const Index3& shape, const std::vector<int>& axes, int ranks,
                                    std::vector<Pencils> first = {});
// A solve begins and ends in the fields themselves, so its first split is the grid's, and may have no axes.
std::vector<Pencils> choose_pencils(const TransformSolve& solve, const Decomposition& grid);

Redistribution::BlockOffset place_in(const Decomposition& blocks, const Layout& layout, int axis, Index cell);
Redistribution transpose(const Decomposition& from, const Layout& from_layout, const Decomposition& to,
                         const Layout& to_layout);

// The axes of the plane that a block's lines form, and their lengths, counts and strides.
std::array<int, 2> plane_across(const Layout& layout, int axis);
FourierLines lines_along(const Layout& layout, int axis);

// The channels that a FFT convolution works on. A mixing kernel keeps its outputs after its inputs.
int working_channels(const Plan& plan, const FftConvolution& fft);

// On the rank that needs most: the padded arrays, the spectra and the messages.
double fft_bytes(const Plan& plan, int ranks);
// Likewise for solves: the tables, and the arrays and messages of their transposes.
double transform_solve_bytes(const Plan& plan, const Decomposition& grid);

}  // namespace fp64sim
