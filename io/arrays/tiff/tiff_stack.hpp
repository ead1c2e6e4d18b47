// A TIFF stack as an array.
#pragma once

#include <string_view>

#include "io/arrays/tiff/tiff_file.hpp"

namespace fp64sim::tiffs {

bool is_tiff(std::string_view head);

// [y, x], with any of times, z and channels; or whatever shape tifffile saved without naming its axes.
// Reads the header of every page, but no values.
Array open(const ArrayFile& file, Index file_bytes);

// A file of one page, as [1, y, x] or [1, y, x, channel].
struct SliceFile {
  Array array;
  PageFormat format;
};
SliceFile open_slice(const ArrayFile& file, Index file_bytes);

}  // namespace fp64sim::tiffs
