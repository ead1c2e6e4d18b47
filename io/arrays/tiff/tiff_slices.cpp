#include "io/arrays/tiff/tiff_slices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/core/wording.hpp"
#include "io/arrays/joined_array.hpp"
#include "io/arrays/tiff/slice_names.hpp"
#include "io/arrays/tiff/tiff_pages.hpp"

namespace fp64sim::tiffs {
namespace {

void require_alike(const ArrayFile& file, const SliceFile& slice, const SliceFile& first) {
  const auto name = [](const SliceFile& each) {
    return in_quotes(each.array.notes().files[0].filename().string());
  };
  PageFormat format = slice.format;
  format.is_planar = first.format.is_planar;  // which changes no value
  if (format != first.format) {
    file.refuse(fmt::format("has slices that differ in size or type: {} is {}, and {} is {}", name(first),
                            page_text(first.format), name(slice), page_text(format)),
                "save them alike, or choose the slices with a pattern such as 'slice_*.tif'");
  }
  const auto runs_alike = [](const Dimension& a, const Dimension& b) {
    return a.role == b.role && a.falls == b.falls;
  };
  if (!std::ranges::equal(slice.array.dimensions(), first.array.dimensions(), runs_alike)) {
    file.refuse(
        fmt::format("has slices that differ in their orientation: {} and {}", name(first), name(slice)),
        "save them alike");
  }
}

}  // namespace

Array open_slices(const ArrayFile& file, SliceFile (*open)(const ArrayFile&)) {
  if (file.dataset) file.refuse("names TIFF slices, which have no datasets", "leave the dataset out");
  const auto paths = std::make_shared<const std::vector<std::filesystem::path>>(slice_paths(file));
  const SliceFile first = open({paths->front(), {}, file.where});
  const auto slice_at = [file, open, paths, first](Index number) {
    SliceFile slice = open({(*paths)[number], {}, file.where});
    require_alike(file, slice, first);
    return std::move(slice.array);
  };
  for (Index number = 1; number < std::ssize(*paths); ++number) slice_at(number);
  return joined_array(Extents(paths->size(), 1), slice_at, {*paths});
}

}  // namespace fp64sim::tiffs
