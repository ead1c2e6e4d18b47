// For formats that hold several arrays by name.
#pragma once

#include <string>
#include <vector>

#include "io/arrays/array_file.hpp"

namespace fp64sim {

// The file's `dataset` without a leading slash; empty if it has none.
std::string wanted_dataset(const ArrayFile& file);

// That is none of these, or the user has named none of several.
[[noreturn]] void refuse_choice_of_dataset(const ArrayFile& file, const std::vector<std::string>& names);

}  // namespace fp64sim
