// How a convolution is computed: directly, axis by axis, or by FFT, and in which blocks. Each choice changes
// the bits, so it follows from the arrays' shapes and the weights alone, by a fixed estimate.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "library/conv/conv_problem.hpp"

namespace fp64sim {

using Factors = std::array<std::vector<double>, 3>;  // a line for each axis

// The lines whose outer product is these weights to rounding, if there are such.
std::optional<Factors> factors_of(const Index3& shape, const WeightArgument& weights);

// Whether `auto` looks for factors.
bool could_be_separable(const Stencil& stencil);

// For each axis, the cells of the output that a block of the FFT gives; 0 where the axis is not cut.
Index3 choose_fft_blocks(const ConvLayer& layer);

enum class AskedMethod { none, direct, fft, cheapest };

// Returns a note for the user, if one is due. Throws ConfigError where a method has to be given.
std::optional<std::string> choose_method(ConvProblem& lowered, const ConvLayer& layer, AskedMethod asked,
                                         Index reach_of_weights);

}  // namespace fp64sim
