// The pages of a TIFF file, and reading a run of like ones as an array.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/arrays/tiff/tiff_axes.hpp"

namespace fp64sim::tiffs {

struct Page {
  std::uint64_t address = 0;
  PageFormat format;
  bool has_shape = false;  // in its description, as the first page of each array that tifffile saves
  std::uint64_t mask = 0;  // the address of a page that is 0 where this one has no data, as GDAL writes it
};

// All from the first on, but for thumbnails, overviews and masks.
std::vector<Page> find_pages(const ArrayFile& file, File& pages, Index file_bytes);

std::string page_text(const PageFormat& format);

struct Stack {
  ArrayFile file;
  std::vector<Page> pages;
  std::vector<Axis> axes{};

  const PageFormat& format() const { return pages.front().format; }
  Extents shape() const;
};

// The stored numbers, with NaN where a mask says so.
Array paged_array(Stack stack, const Piece& piece);

}  // namespace fp64sim::tiffs
