// The attributes of an HDF5 object.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/arrays/hdf5/hdf5.hpp"

namespace fp64sim::hdf5 {

bool has_attribute(hid_t object, const char* name);

struct Numbers {
  std::vector<long double> values;  // which hold any 64-bit integer; of a text, those in it
  Handle type;
};
std::optional<Numbers> number_attribute(hid_t object, const char* name);

// Empty if it is absent, or no text.
std::vector<std::string> texts_attribute(hid_t object, const char* name);
std::string text_attribute(hid_t object, const char* name);

}  // namespace fp64sim::hdf5
