// The headers of a TIFF stack that is not compressed. libtiff cannot write them ahead of the values.
#pragma once

#include <string>

#include "io/arrays/array.hpp"

namespace fp64sim::tiffs {

enum class Channels { none, first, last };  // before or after the axes of space

// All that comes before the values, which then follow in one stretch, in C order, as little-endian floats
// of `value_bytes`. Axes before those of space and channels have length 1, but for a first one of times. Past
// 4 GB it is BigTIFF.
std::string head_of_stack(const Extents& shape, Channels channels, int value_bytes, bool has_times = false);

}  // namespace fp64sim::tiffs
