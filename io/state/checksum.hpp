#pragma once

#include <cstdint>
#include <span>

#include "engine/core/box.hpp"

namespace fp64sim {

// The wrapping sum of a hash of each value and its place in the flattened array, so the checksums of an
// array's parts add up to that of the whole. `values` start at place `first`. Part of the file format.
std::uint64_t checksum(std::span<const double> values, Index first);

}  // namespace fp64sim
