#include "io/arrays/tiff/tiff_stack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>

#include "engine/core/wording.hpp"
#include "io/arrays/flat_array.hpp"
#include "io/arrays/joined_array.hpp"
#include "io/arrays/tiff/tiff_pages.hpp"
#include "io/arrays/tiff/tiff_values.hpp"

namespace fp64sim::tiffs {
namespace {

using Part = Axis::Part;

bool is_of_channels(const Axis& axis) { return axis.letter == 'C' || axis.letter == 'S'; }

bool is_of_layers(const Axis& axis) { return axis.letter == 'Z' || axis.letter == 'Q' || axis.letter == 'I'; }

std::string label_of(const Axis& axis) {
  const char letter = is_control(axis.letter) ? '?' : axis.letter;
  return fmt::format("{}{}", letter, letter == 'T' ? " (time)" : (letter == 'C' ? " (channels)" : ""));
}

// The recipe keeps z, y and x, and makes channels of all the rest.
[[noreturn]] void refuse_axes(const ArrayFile& file, const std::vector<Axis>& axes) {
  const auto layers = std::ranges::find_if(axes, is_of_layers);
  Extents shape, order, others, volume;
  std::vector<std::string> names;
  if (layers == axes.end()) volume.push_back(1);
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    const bool is_space = axis == layers || axis->part == Part::rows || axis->part == Part::columns;
    (is_space ? order : others).push_back(std::ssize(shape));
    if (is_space) volume.push_back(axis->length);
    shape.push_back(axis->length);
    names.push_back(fmt::format("{} = {}", label_of(*axis), axis->length));
  }
  order.insert(order.end(), others.begin(), others.end());
  volume.push_back(-1);
  const std::string loading = fmt::format("tifffile.imread(FILE).reshape({}).transpose({}).reshape({})",
                                          shape_text(shape), shape_text(order), shape_text(volume));
  file.refuse(fmt::format("has the axes {}, so it is not one volume",
                          listed(std::vector<std::string_view>(names.begin(), names.end()))),
              "to make channels of all but z, y and x, " + python_that_converts("tifffile", loading));
}

// Given a plain stack for ImageJ or OME, tifffile labels its slices as channels, and other writers as times.
// The letter of such an axis, or 0.
char doubtful_letter(const Arrangement& arrangement) {
  if (arrangement.is_plain || !arrangement.named.empty()) return 0;
  char letter = 0;
  for (const Axis& axis : arrangement.axes) {
    if (axis.part != Part::pages || axis.length == 1) continue;
    if (is_of_layers(axis)) return 0;
    if (letter != 'C') letter = axis.letter;
  }
  return letter;
}

// Leaves the times, z, y, x and the channels. Of those, z and channels of length 1 stay only if the array was
// saved with them, or z to go with channels.
std::vector<Axis> axes_of_volumes(const ArrayFile& file, const Arrangement& arrangement) {
  std::vector<Axis> axes = arrangement.axes;
  std::erase_if(axes, [](const Axis& axis) { return axis.part == Part::pages && axis.length == 1; });
  const auto doubtful = doubtful_letter(arrangement) == 'C' ? 1 : 0;
  const auto channels = std::ranges::count_if(axes, is_of_channels) - doubtful;
  const auto layers = std::ranges::count_if(axes, is_of_layers) + doubtful;
  const auto times = std::ranges::count(axes, 'T', &Axis::letter);
  if (std::max({channels, layers, times}) > 1 || channels + layers + times + 2 != std::ssize(axes))
    refuse_axes(file, axes);
  const auto was_saved = [&](const char* letters) {
    return arrangement.named.find_first_of(letters) != std::string::npos;
  };
  if (channels == 0 && was_saved("CS")) axes.push_back({'C', 1});
  if (layers + times == 0 && (channels == 1 || was_saved("ZCS"))) axes.insert(axes.begin(), {'Z', 1});
  return axes;
}

// Past 4 GB, ImageJ writes the header of the first page only. The values of the others follow its own.
Array headless_array(const Stack& stack, const File& file, Index described, Index file_bytes) {
  const Index pages = std::ssize(stack.pages);
  const std::string mismatch =
      fmt::format("its description has {}, but it holds {}", counted(described, "page"), pages);
  if (pages > described) {
    stack.file.refuse(
        "is not one stack: " + mismatch,
        "to make one stack of all its pages, " +
            python_that_converts(
                "tifffile",
                "[page.asarray() for page in tifffile.TiffFile(FILE).pages if not page.is_reduced]"));
  }
  const std::string description = file.description();
  if (description.find("OME") != std::string::npos && description.find("FileName") != std::string::npos)
    refuse_kind(stack.file, "is one of several files of an OME image, or is cut short: " + mismatch);
  const bool may_be_headless =
      description.starts_with("ImageJ=") || description.find("\"truncated\": true") != std::string::npos;
  const std::optional<Index> start = file.start_of_plain_values();
  if (pages > 1 || !start || !may_be_headless) refuse_damage(stack.file, mismatch);
  const NumberType type{stack.format().kind, stack.format().bits / 8, file.is_big_endian()};
  const Extents shape = stack.shape();
  if (element_count(shape) > (file_bytes - *start) / type.bytes)
    refuse_damage(stack.file, fmt::format("it is too small for the shape {}", shape_text(shape)));
  return flat_array(bytes_of(stack.file), type, shape, *start);
}

// The rows and the columns, as the orientation and GeoTIFF's tags have them run.
std::array<Dimension, 2> directions_in_page(const File& page) {
  constexpr std::uint32_t kPixelScale = 33550, kTransformation = 34264;
  constexpr std::string_view kRowsFall = "3467", kColumnsFall = "2378";  // by the orientation, 1 to 8
  const int orientation = page.orientation();
  const auto is_among = [&](std::string_view digits) {
    return std::ranges::count(digits, '0' + orientation) > 0;
  };
  Dimension rows{.name = "Y", .role = 'y', .falls = is_among(kRowsFall)};
  Dimension columns{.name = "X", .role = 'x', .falls = is_among(kColumnsFall)};
  if (is_among("5678")) {
    std::swap(rows.name, columns.name);
    std::swap(rows.role, columns.role);
  }
  if (const std::vector<double> scale = page.numbers_tag(kPixelScale); scale.size() >= 2) {
    columns.falls = scale[0] < 0;
    rows.falls = scale[1] > 0;  // from north to south
  } else if (const std::vector<double> matrix = page.numbers_tag(kTransformation); matrix.size() == 16) {
    columns.falls = matrix[0] < 0;
    rows.falls = matrix[5] < 0;
  }
  return {rows, columns};
}

// Those that are surely channels go last.
Array with_dimensions(Array array, const Arrangement& arrangement, const std::vector<Axis>& axes,
                      const File& page) {
  const auto [rows, columns] = directions_in_page(page);
  const char doubtful = doubtful_letter(arrangement);
  std::optional<int> channels;
  std::vector<Dimension> dimensions;
  for (int place = 0; place < array.axes(); ++place) {
    const Axis& axis = axes[place];
    Dimension dimension{.name = label_of(axis), .may_be_z = axis.letter == doubtful};
    if (axis.letter >= 'X' && axis.letter <= 'Z') dimension.role = static_cast<char>(axis.letter - 'X' + 'x');
    if (axis.letter == 'T') {
      dimension.role = Dimension::kTime;
      dimension.time_step = arrangement.time_step;
    }
    if (is_of_channels(axis)) dimension.role = dimension.may_be_z ? Dimension::kBands : Dimension::kChannels;
    if (axis.part == Part::rows && axis.letter == 'Y') dimension = rows;
    if (axis.part == Part::columns && axis.letter == 'X') dimension = columns;
    if (arrangement.is_plain && arrangement.named.empty() && rows.role == 'y') dimension.role = 0;
    if (dimension.role == Dimension::kChannels) channels = place;
    dimensions.push_back(std::move(dimension));
  }
  settle_roles(dimensions);
  for (int place = 0; place < array.axes(); ++place) array = array.with_dimension(place, dimensions[place]);
  return channels ? array.with_axis_last(*channels) : array;
}

// `pages` is at the stack's first.
Array arranged(Stack stack, const Arrangement& arrangement, const File& pages, Index file_bytes) {
  const ArrayFile& file = stack.file;
  stack.axes = arrangement.is_plain ? arrangement.axes : axes_of_volumes(file, arrangement);
  const std::vector<Page> in_file = stack.pages;
  for (std::size_t i = 0; i < arrangement.pages.size(); ++i) stack.pages[i] = in_file[arrangement.pages[i]];
  const Array array = arrangement.page_count() == std::ssize(in_file)
                          ? paged_array(stack, pages.piece())
                          : headless_array(stack, pages, arrangement.page_count(), file_bytes);
  int sample_axis = -1;
  for (int axis = 0; axis < array.axes(); ++axis) {
    if (stack.axes[axis].part == Part::planes || stack.axes[axis].part == Part::samples) sample_axis = axis;
  }
  return with_dimensions(with_tags_applied(array, file, pages, sample_axis), arrangement, stack.axes, pages);
}

Arrangement arrangement_at(const Stack& stack, File& pages) {
  pages.go_to(stack.pages[0].address);
  return arrangement_of(stack.file, pages.description(), stack.format(), std::ssize(stack.pages));
}

std::size_t first_unlike(const std::vector<Page>& pages) {
  return std::ranges::find_if(pages, [&](const Page& page) { return page.format != pages[0].format; }) -
         pages.begin();
}

struct Slab {
  Array array;
  bool is_picture;  // it was saved with no axis but those of its one page
};

Slab slab_of(const Stack& stack, File& pages, Index file_bytes) {
  const Arrangement arrangement = arrangement_at(stack, pages);
  const Array array = arranged(stack, arrangement, pages, file_bytes);
  const bool is_timed = arrangement.named.find('T') != std::string::npos;
  if (is_timed && std::ranges::count(array.dimensions(), Dimension::kTime, &Dimension::role) == 0)
    return {array.with_first_axis().with_dimension(0, {"T (time)", Dimension::kTime}), false};
  const bool has_layers = arrangement.is_plain && stack.format().is_planar;
  return {array.with_three_axes(), arrangement.page_count() == 1 && !has_layers && !is_timed};
}

// tifffile describes each array that is appended to a file alone. Nothing unless there are several, of which
// one is more than a picture, and they agree in all but their first axis.
std::optional<Array> appended_slabs(const ArrayFile& file, const std::vector<Page>& all, File& pages,
                                    Index file_bytes) {
  if (!all[0].has_shape || std::ranges::count(all, true, &Page::has_shape) < 2) return std::nullopt;
  // Some programs copy the description of a whole stack to each of its pages.
  if (arrangement_at({file, {all[0]}}, pages).page_count() == std::ssize(all)) return std::nullopt;
  const auto slabs = std::make_shared<std::vector<Array>>();
  Extents lengths;
  bool are_pictures = true;
  for (auto first = all.begin(); first != all.end();) {
    const Stack stack{
        file, {first, std::find_if(first + 1, all.end(), [](const Page& page) { return page.has_shape; })}};
    first += std::ssize(stack.pages);
    if (first_unlike(stack.pages) < stack.pages.size() || stack.format().bits != all[0].format.bits ||
        stack.format().kind != all[0].format.kind)
      return std::nullopt;
    const Slab slab = slab_of(stack, pages, file_bytes);
    are_pictures = are_pictures && slab.is_picture;
    const Extents &shape = slabs->emplace_back(slab.array).shape(), &wanted = slabs->front().shape();
    if (!std::equal(shape.begin() + 1, shape.end(), wanted.begin() + 1, wanted.end())) return std::nullopt;
    lengths.push_back(shape[0]);
  }
  if (are_pictures) return std::nullopt;
  FileNotes notes = slabs->front().notes();
  notes.once_ignored.emplace_back("slabs");
  return joined_array(
      lengths, [slabs](Index number) { return (*slabs)[number]; }, notes);
}

}  // namespace

bool is_tiff(std::string_view head) {
  using namespace std::string_view_literals;
  const std::string_view magic = head.substr(0, 4);
  return magic == "II*\0"sv || magic == "MM\0*"sv || magic == "II+\0"sv || magic == "MM\0+"sv;
}

Array open(const ArrayFile& file, Index file_bytes) {
  File pages(file);
  const Stack stack{file, find_pages(file, pages, file_bytes)};
  if (std::optional<Array> slabs = appended_slabs(file, stack.pages, pages, file_bytes)) return *slabs;
  if (const std::size_t odd = first_unlike(stack.pages); odd < stack.pages.size()) {
    refuse_kind(file,
                fmt::format("has pages that differ in size or type: page 0 is {}, and page {} is {}",
                            page_text(stack.format()), odd, page_text(stack.pages[odd].format)),
                ", is_shaped=False, is_imagej=False, is_ome=False");
  }
  return arranged(stack, arrangement_at(stack, pages), pages, file_bytes);
}

// An OME description tells of all the files of its image, so it is passed over.
SliceFile open_slice(const ArrayFile& file, Index file_bytes) {
  File pages(file);
  const Stack stack{file, find_pages(file, pages, file_bytes)};
  pages.go_to(stack.pages[0].address);
  Index count = std::ssize(stack.pages);
  if (count == 1 && (stack.pages[0].has_shape || pages.description().starts_with("ImageJ=")))
    count = arrangement_at(stack, pages).page_count();
  if (count > 1) {
    file.refuse(fmt::format("holds {}, but a slice has one", counted(count, "page")),
                "name that file alone, or choose the slices with a pattern such as 'slice_*.tif'");
  }
  const Array array = arranged(stack, arrangement_of(file, "", stack.format(), 1), pages, file_bytes);
  return {array.with_three_axes().with_dimension(0, {"Z", 'z'}), stack.format()};
}

}  // namespace fp64sim::tiffs
