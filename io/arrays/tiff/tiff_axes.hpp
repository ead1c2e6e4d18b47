// What the description of a TIFF's first page says about its pages, as ImageJ, OME or tifffile write it.
#pragma once

#include <string>
#include <vector>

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
  bool is_plain = false;       // an array that was saved with its shape, and no names for its axes
  std::string named{};         // the letters of the axes, if it was saved with these

  Index page_count() const;  // saturates
};

// The page count of the result may differ from the `pages` that the file has.
Arrangement arrangement_of(const ArrayFile& file, std::string_view description, const PageFormat& format,
                           Index pages);

}  // namespace fp64sim::tiffs
