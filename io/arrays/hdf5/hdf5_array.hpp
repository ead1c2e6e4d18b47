// A dataset of an HDF5 or NetCDF-4 file, as input.
#pragma once

#include "io/arrays/array_file.hpp"

namespace fp64sim::hdf5 {

bool is_hdf5(const std::filesystem::path& path);

// The values come decoded by NetCDF's conventions, with NaN for those that are missing.
Array open_dataset(const ArrayFile& file);

}  // namespace fp64sim::hdf5
