// Whether the values of a dataset can be had. HDF5 itself reads zeros from a virtual dataset whose source is
// missing, and finds a missing filter only at the first read.
#pragma once

#include <filesystem>
#include <vector>

#include "io/arrays/array_file.hpp"
#include "io/arrays/hdf5/hdf5.hpp"

namespace fp64sim::hdf5 {

// Returns the files that hold them, or refuses.
std::vector<std::filesystem::path> require_storage(const ArrayFile& file, hid_t dataset);

}  // namespace fp64sim::hdf5
