// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <string_view>

#include "io/arrays/flat_array.hpp"

namespace fp64sim::npy {

inline constexpr std::string_view kMagic = "\x93NUMPY";
inline constexpr std::size_t kLongestHeader = 1 << 16;

// `head` is the file's beginning, magic included; `file_bytes` is its whole length.
Array open(const ArrayFile& file, std::string_view head, Index file_bytes, const Bytes& bytes);

}  // namespace fp64sim::npy
