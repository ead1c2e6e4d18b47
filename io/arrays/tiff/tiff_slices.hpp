// A volume that is saved as one TIFF file for each z.
#pragma once

#include "io/arrays/tiff/tiff_stack.hpp"

namespace fp64sim::tiffs {

// Reads the header of every slice, and keeps only the names. `open` refuses a file of any other kind.
Array open_slices(const ArrayFile& file, SliceFile (*open)(const ArrayFile&));

}  // namespace fp64sim::tiffs
