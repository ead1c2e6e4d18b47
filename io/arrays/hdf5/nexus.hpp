// What NeXus says about a dataset, in its own attributes and in the NXdata group that holds it.
#pragma once

#include <string>
#include <vector>

#include "io/arrays/array_file.hpp"
#include "io/arrays/hdf5/hdf5.hpp"

namespace fp64sim::hdf5 {

// The values are (stored + offset) * factor.
struct NexusScale {
  double offset = 0;
  double factor = 1;
};
NexusScale nexus_scale(const ArrayFile& file, hid_t dataset);

struct NexusAxis {
  std::string name;
  Handle coordinates;  // invalid if it has none
};
std::vector<NexusAxis> nexus_axes(hid_t dataset);  // empty if it names none

}  // namespace fp64sim::hdf5
