// NumPy's .npz: a zip archive of .npy files.
#pragma once

#include <string_view>

#include "io/arrays/array_file.hpp"

namespace fp64sim::npz {

bool is_zip(std::string_view head);

// The array that `file.dataset` names, or else the only one. Reads its header only.
Array open(const ArrayFile& file, Index file_bytes);

}  // namespace fp64sim::npz
