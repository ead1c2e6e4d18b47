// What the description of a TIFF's first page says about its pages, as ImageJ, OME or tifffile write it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/dimension.hpp"
#include "io/arrays/tiff/tiff_file.hpp"

namespace fp64sim::tiffs {

struct Axis {
  enum class Part { pages, planes, rows, columns, samples };  // what it counts

  char letter;  // as in tifffile: Z, Y, X, T, C, S for samples, Q for one without a name, and so on
  Index length;
  Part part = Part::pages;
};

struct Arrangement {
  std::vector<Axis> axes;      // the slowest first
  std::vector<Index> pages{};  // where in the file each page is; empty if they lie in order
  bool is_plain = false;       // a saved array, whose axes need not be what a TIFF's pages make of them
  std::string named{};         // the letters of the axes, if it was saved with these
  FileTimeStep time_step{};

  Index page_count() const;  // saturates
};

// What follows `key`, up to one of the `ends`.
std::optional<std::string_view> value_after(std::string_view text, std::string_view key,
                                            std::string_view ends);

// The page count of the result may differ from the `pages` that the file has.
Arrangement arrangement_of(const ArrayFile& file, std::string_view description, const PageFormat& format,
                           Index pages);

}  // namespace fp64sim::tiffs
