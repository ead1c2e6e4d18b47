#include "io/arrays/tiff/tiff_stack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <optional>

#include "engine/core/wording.hpp"
#include "io/arrays/flat_array.hpp"
#include "io/arrays/tiff/tiff_axes.hpp"
#include "io/arrays/tiff/tiff_values.hpp"

namespace fp64sim::tiffs {
namespace {

using Part = Axis::Part;

struct Stack {
  ArrayFile file;
  PageFormat format;
  std::vector<std::uint64_t> addresses{};  // of the pages
  std::vector<Axis> axes{};
};

struct Span {
  Index start = 0;
  Index count = 1;
  Index end() const { return start + count; }
};

// Samples that are not whole bytes follow each other without gaps, the highest bit first.
void decode_samples(const PageFormat& format, const unsigned char* row, Index first,
                    std::span<double> values) {
  if (format.bits % 8 == 0) {
    const NumberType type{format.kind, format.bits / 8, std::endian::native == std::endian::big};
    return type.decode(row + first * type.bytes, values);
  }
  Index bit = first * format.bits;
  for (double& value : values) {
    std::uint32_t sample = 0;
    for (const Index end = bit + format.bits; bit < end; ++bit)
      sample = sample << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    value = sample;
  }
}

class StackReader {
 public:
  explicit StackReader(std::shared_ptr<const Stack> stack)
      : stack_(std::move(stack)), file_(std::make_shared<File>(stack_->file)) {}

  void operator()(const Region& region, std::span<double> values) {
    const Span planes = span_of(Part::planes, region), rows = span_of(Part::rows, region),
               columns = span_of(Part::columns, region), samples = span_of(Part::samples, region);
    for (Index number = 0; !values.empty(); ++number) {
      file_->go_to(stack_->addresses[page_of(number, region)]);
      if (file_->format() != stack_->format) stack_->file.refuse("changed while it was being read");
      for (Index plane = planes.start; plane < planes.end(); ++plane) {
        read_plane(plane, rows, columns, samples, values);
        values = values.subspan(rows.count * columns.count * samples.count);
      }
    }
  }

 private:
  Span span_of(Part part, const Region& region) const {
    const auto axis = std::ranges::find(stack_->axes, part, &Axis::part) - stack_->axes.begin();
    return axis == std::ssize(stack_->axes) ? Span{} : Span{region.start[axis], region.count[axis]};
  }

  // The region's page with this number, among all.
  Index page_of(Index number, const Region& region) const {
    Index page = 0, stride = 1;
    for (std::size_t axis = stack_->axes.size(); axis-- > 0;) {
      if (stack_->axes[axis].part != Part::pages) continue;
      page += (region.start[axis] + number % region.count[axis]) * stride;
      number /= region.count[axis];
      stride *= stack_->axes[axis].length;
    }
    return page;
  }

  void read_plane(Index plane, Span rows, Span columns, Span samples, std::span<double> values) {
    const Piece piece = file_->piece();
    const Index interleaved = stack_->format.interleaved();
    const auto read_piece = [&](Index top, Index left) {
      const unsigned char* decoded = file_->decode(plane, top, left);
      const Index begin = std::max(left, columns.start), end = std::min(left + piece.columns, columns.end());
      const Index together = samples.count == interleaved ? end - begin : 1;  // columns
      for (Index row = std::max(top, rows.start); row < std::min(top + piece.rows, rows.end()); ++row) {
        for (Index column = begin; column < end; column += together) {
          const Index cell = (row - rows.start) * columns.count + column - columns.start;
          decode_samples(stack_->format, decoded + (row - top) * piece.row_bytes,
                         (column - left) * interleaved + samples.start,
                         values.subspan(cell * samples.count, together * samples.count));
        }
      }
    };
    for (Index top = rows.start / piece.rows * piece.rows; top < rows.end(); top += piece.rows) {
      for (Index left = columns.start / piece.columns * piece.columns; left < columns.end();
           left += piece.columns)
        read_piece(top, left);
    }
  }

  std::shared_ptr<const Stack> stack_;
  std::shared_ptr<File> file_;
};

std::string page_text(const PageFormat& format) {
  return fmt::format("{} by {} with {} of {}", format.height, format.width, counted(format.samples, "sample"),
                     counted(format.bits, "bit"));
}

std::vector<std::uint64_t> find_pages(const Stack& stack, File& file, Index file_bytes) {
  std::vector<std::uint64_t> addresses;
  do {
    if (!addresses.empty() && file.is_thumbnail()) continue;
    if (const PageFormat format = file.format(); format != stack.format) {
      refuse_kind(stack.file,
                  fmt::format("has pages that differ in size or type: page 0 is {}, and page {} is {}",
                              page_text(stack.format), addresses.size(), page_text(format)),
                  ", is_shaped=False, is_imagej=False, is_ome=False");
    }
    file.check_pieces(file_bytes);
    addresses.push_back(file.address());
  } while (file.go_to_next_page());
  return addresses;
}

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

Extents shape_of(const std::vector<Axis>& axes) {
  Extents shape;
  for (const Axis& axis : axes) shape.push_back(axis.length);
  return shape;
}

Array paged_array(Stack stack, const Piece& piece) {
  const Extents shape = shape_of(stack.axes);
  Extents chunk;
  for (const Axis& axis : stack.axes) {
    const Index across = axis.part == Part::rows ? piece.rows : piece.columns;
    const bool is_cut = axis.part == Part::rows || axis.part == Part::columns;
    chunk.push_back(is_cut ? std::min(across, axis.length) : 1);
  }
  const FileNotes notes{{stack.file.path}};
  const auto shared = std::make_shared<const Stack>(std::move(stack));
  return {shape, chunk, [shared] { return StackReader(shared); }, notes};
}

// Past 4 GB, ImageJ writes the header of the first page only. The values of the others follow its own.
Array headless_array(const Stack& stack, const File& file, Index described, Index file_bytes) {
  const Index pages = std::ssize(stack.addresses);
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
  const NumberType type{stack.format.kind, stack.format.bits / 8, file.is_big_endian()};
  const Extents shape = shape_of(stack.axes);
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
    if (axis.letter == 'T') dimension.role = Dimension::kTime;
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

}  // namespace

bool is_tiff(std::string_view head) {
  using namespace std::string_view_literals;
  const std::string_view magic = head.substr(0, 4);
  return magic == "II*\0"sv || magic == "MM\0*"sv || magic == "II+\0"sv || magic == "MM\0+"sv;
}

Array open(const ArrayFile& file, Index file_bytes) {
  File pages(file);
  Stack stack{file, pages.format()};
  stack.addresses = find_pages(stack, pages, file_bytes);
  pages.go_to(stack.addresses[0]);
  const Arrangement arrangement =
      arrangement_of(file, pages.description(), stack.format, std::ssize(stack.addresses));
  stack.axes = arrangement.is_plain ? arrangement.axes : axes_of_volumes(file, arrangement);
  const std::vector<std::uint64_t> in_file = stack.addresses;
  for (std::size_t i = 0; i < arrangement.pages.size(); ++i)
    stack.addresses[i] = in_file[arrangement.pages[i]];
  const Array array = arrangement.page_count() == std::ssize(in_file)
                          ? paged_array(stack, pages.piece())
                          : headless_array(stack, pages, arrangement.page_count(), file_bytes);
  int sample_axis = -1;
  for (int axis = 0; axis < array.axes(); ++axis) {
    if (stack.axes[axis].part == Part::planes || stack.axes[axis].part == Part::samples) sample_axis = axis;
  }
  return with_dimensions(with_tags_applied(array, file, pages, sample_axis), arrangement, stack.axes, pages);
}

}  // namespace fp64sim::tiffs
