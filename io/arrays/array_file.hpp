// Finds out what an input file is, by its content, and opens it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/core/error.hpp"
#include "io/arrays/array.hpp"
#include "io/arrays/number_type.hpp"

namespace fp64sim {

struct ArrayFile {
  std::filesystem::path path;
  std::optional<std::string> dataset{};  // of HDF5 or .npz; needed only if it has several
  Position where{};                      // at which the user named the file
  std::optional<Array> in_memory{};      // then `path` is only its name, and no file is read
  // For a file that is streamed, in whole chunks: a folder for unnamed files. Its readers then cache little,
  // and a large compressed member of a .npz is unpacked there, not in
  // memory.
  std::optional<std::filesystem::path> scratch{};
  std::optional<Index> cached_chunks{};  // that a reader is to keep; else enough for one volume

  // Throws ConfigError: "PATH <predicate>".
  [[noreturn]] void refuse(std::string_view predicate, std::string_view hint = {}) const;
  // The same for a file that an earlier release misread, so that a run may be waiting to go on from it.
  [[noreturn]] void refuse_once_misread(std::string_view predicate, std::string_view hint) const;

  bool is_in_config() const { return where.file != nullptr; }  // or else on the command line
};

// A hint of two lines of Python, which save what `loading` gives as a .npy file.
std::string python_that_converts(std::string_view module, std::string_view loading);

// HDF5, NetCDF, TIFF, .npy, .npz, or a folder or pattern of TIFF slices, with at least one axis and one
// value. Reads the headers only.
Array open_array(const ArrayFile& file);

// Bytes without a header: one or more volumes of this shape. The result has one more axis, for the channels.
Array open_raw(const ArrayFile& file, NumberType type, Extents shape, bool channels_first);

}  // namespace fp64sim
