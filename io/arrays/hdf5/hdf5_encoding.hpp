// What an HDF5 dataset's stored numbers stand for.
#pragma once

#include "io/arrays/hdf5/hdf5.hpp"
#include "io/arrays/netcdf/encoding.hpp"

namespace fp64sim::hdf5 {

using netcdf::Encoding;
Encoding encoding_of(const ArrayFile& file, hid_t dataset, FileNotes& notes);

}  // namespace fp64sim::hdf5
