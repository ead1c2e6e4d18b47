// A slice as a picture, with its title, axes and colour bar.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "io/records/slice.hpp"

namespace fp64sim {

// Without a `range`, the colours span the slice's finite values.
std::string picture_png(const Slice& slice, const std::optional<std::array<double, 2>>& range, Index step,
                        double time);

// The same at every step, so that a series can be made into a film. A pixel is a byte before compression.
double picture_pixels(const Slice& outline);

}  // namespace fp64sim
