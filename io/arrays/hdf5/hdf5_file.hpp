// Opens an HDF5 file as input, and finds the dataset that the user means.
#pragma once

#include <string>

#include "io/arrays/array_file.hpp"
#include "io/arrays/hdf5/hdf5.hpp"

namespace fp64sim::hdf5 {

inline constexpr std::string_view kFromMinc =
    "convert it in Python: numpy.save('out.npy', nibabel.load(FILE).get_fdata())";

// HDF5 gives a text's length when it is asked with no room, and the text when it is asked again.
template <class Ask>
std::string text_from(Ask ask) {
  std::string text(check(ask(nullptr, 0)), '\0');
  check(ask(text.data(), text.size() + 1));
  return text;
}

Handle open_for_reading(const std::filesystem::path& path);
Extents shape_of(hid_t dataset);
std::string path_of(hid_t object);  // inside its file

// Its path in the file. Refuses a choice that is in doubt, and formats whose datasets do not hold the values.
std::string choose_dataset(const ArrayFile& file, hid_t root);

[[noreturn]] void refuse_unreadable(const ArrayFile& file, const Failure& failure);

}  // namespace fp64sim::hdf5
