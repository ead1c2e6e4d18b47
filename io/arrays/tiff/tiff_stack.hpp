// A TIFF stack as an array.
#pragma once

#include <string_view>

#include "io/arrays/array_file.hpp"

namespace fp64sim::tiffs {

bool is_tiff(std::string_view head);

// [y, x], with any of times, z and channels; or whatever shape tifffile saved without naming its axes.
// Reads the header of every page, but no values.
Array open(const ArrayFile& file, Index file_bytes);

}  // namespace fp64sim::tiffs
