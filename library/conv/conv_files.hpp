// A convolution from file to file, with a slab of each in memory at a time.
#pragma once

#include "fp64sim/convolve.hpp"

namespace fp64sim {

// Collective. Each name is "FILE" or "FILE:DATASET".
void convolve_files(const std::string& input, const std::string& weights,
                    const std::optional<std::string>& bias, const std::string& output,
                    const ConvOptions& conv, const Options& options);

}  // namespace fp64sim
