// NetCDF's dimensions, which are HDF5's dimension scales: datasets that other datasets name as their axes.
#pragma once

#include <vector>

#include "io/arrays/array_file.hpp"
#include "io/arrays/hdf5/hdf5.hpp"

namespace fp64sim::hdf5 {

bool is_dimension(hid_t dataset);
bool is_bare_dimension(hid_t dataset);  // one without coordinates, whose dataset was never written
bool is_netcdf_variable(hid_t dataset);

// NetCDF makes an unlimited dimension as long as the longest variable along it; the others lack the rest.
Extents netcdf_shape(hid_t variable);

std::vector<Dimension> dimensions_of(const ArrayFile& file, hid_t dataset);

}  // namespace fp64sim::hdf5
