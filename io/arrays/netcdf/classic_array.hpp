// A variable of a NetCDF-3 file, which means what it would in a NetCDF-4 file.
#pragma once

#include <string_view>

#include "io/arrays/array_file.hpp"

namespace fp64sim::netcdf {

bool is_classic(std::string_view head);
Array open_classic(const ArrayFile& file, Index file_bytes);

}  // namespace fp64sim::netcdf
