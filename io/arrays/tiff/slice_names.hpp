// Which files a folder or a pattern stands for, and in what order.
#pragma once

#include <filesystem>
#include <vector>

#include "io/arrays/array_file.hpp"

namespace fp64sim::tiffs {

// A folder, or a path with * or ? in it that no file has.
bool names_slices(const std::filesystem::path& path);

// In natural order, so 9 comes before 10. Refuses names that are not one series, and a gap in their numbers.
std::vector<std::filesystem::path> slice_paths(const ArrayFile& file);

}  // namespace fp64sim::tiffs
