#include "io/arrays/tiff/tiff_pages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <utility>

#include "engine/core/wording.hpp"

namespace fp64sim::tiffs {
namespace {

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

bool fits_as_mask(const PageFormat& mask, const PageFormat& page) {
  return mask.height == page.height && mask.width == page.width && mask.samples == 1;
}

class StackReader {
 public:
  explicit StackReader(std::shared_ptr<const Stack> stack)
      : stack_(std::move(stack)), file_(std::make_shared<File>(stack_->file)) {}

  void operator()(const Region& region, std::span<double> values) {
    const Span planes = span_of(Axis::Part::planes, region), rows = span_of(Axis::Part::rows, region),
               columns = span_of(Axis::Part::columns, region), samples = span_of(Axis::Part::samples, region);
    for (Index number = 0; !values.empty(); ++number) {
      const Page& page = stack_->pages[page_of(number, region)];
      file_->go_to(page.address);
      require_unchanged(file_->format() == page.format);
      const std::span<double> own = values.first(planes.count * rows.count * columns.count * samples.count);
      for (Index plane = planes.start; plane < planes.end(); ++plane) {
        read_plane(*file_, plane, rows, columns, samples, values);
        values = values.subspan(rows.count * columns.count * samples.count);
      }
      if (page.mask != 0) apply_mask(page, rows, columns, samples.count, own);
    }
  }

 private:
  void require_unchanged(bool is_unchanged) const {
    if (!is_unchanged) stack_->file.refuse("changed while it was being read");
  }

  // Masks have a handle of their own, so that each of the two keeps its decoded piece.
  void apply_mask(const Page& page, Span rows, Span columns, Index samples, std::span<double> values) {
    if (!masks_) masks_ = std::make_shared<File>(stack_->file);
    masks_->go_to(page.mask);
    require_unchanged(fits_as_mask(masks_->format(), page.format));
    std::vector<double> mask(rows.count * columns.count);
    read_plane(*masks_, 0, rows, columns, {}, mask);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (mask[i / samples % mask.size()] == 0) values[i] = NAN;
    }
  }

  Span span_of(Axis::Part part, const Region& region) const {
    const auto axis = std::ranges::find(stack_->axes, part, &Axis::part) - stack_->axes.begin();
    return axis == std::ssize(stack_->axes) ? Span{} : Span{region.start[axis], region.count[axis]};
  }

  // The region's page with this number, among all.
  Index page_of(Index number, const Region& region) const {
    Index page = 0, stride = 1;
    for (std::size_t axis = stack_->axes.size(); axis-- > 0;) {
      if (stack_->axes[axis].part != Axis::Part::pages) continue;
      page += (region.start[axis] + number % region.count[axis]) * stride;
      number /= region.count[axis];
      stride *= stack_->axes[axis].length;
    }
    return page;
  }

  static void read_plane(File& file, Index plane, Span rows, Span columns, Span samples,
                         std::span<double> values) {
    const Piece piece = file.piece();
    const PageFormat format = file.format();
    const Index interleaved = format.interleaved();
    const auto read_piece = [&](Index top, Index left) {
      const unsigned char* decoded = file.decode(plane, top, left);
      const Index begin = std::max(left, columns.start), end = std::min(left + piece.columns, columns.end());
      const Index together = samples.count == interleaved ? end - begin : 1;  // columns
      for (Index row = std::max(top, rows.start); row < std::min(top + piece.rows, rows.end()); ++row) {
        for (Index column = begin; column < end; column += together) {
          const Index cell = (row - rows.start) * columns.count + column - columns.start;
          decode_samples(format, decoded + (row - top) * piece.row_bytes,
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
  std::shared_ptr<File> masks_;
};

}  // namespace

std::vector<Page> find_pages(const ArrayFile& file, File& pages, Index file_bytes) {
  std::vector<Page> found;
  do {
    if (!found.empty() && pages.is_thumbnail()) continue;
    const PageFormat format = pages.format();
    pages.check_pieces(file_bytes);
    if (found.empty() || !pages.is_mask()) {
      const std::string description = pages.description();
      found.push_back({pages.address(), format,
                       description.starts_with('{') && description.find("\"shape\"") != std::string::npos});
    } else if (Page& page = found.back(); page.mask == 0 && fits_as_mask(format, page.format)) {
      page.mask = pages.address();
    } else {
      refuse_kind(file, fmt::format("has a mask that does not fit page {}", found.size() - 1));
    }
  } while (pages.go_to_next_page());
  return found;
}

std::string page_text(const PageFormat& format) {
  const char* kind = format.kind == NumberType::Kind::floating         ? ", floating"
                     : format.kind == NumberType::Kind::signed_integer ? ", signed"
                                                                       : "";
  return fmt::format("{} by {} with {} of {}{}", format.height, format.width,
                     counted(format.samples, "sample"), counted(format.bits, "bit"), kind);
}

Extents Stack::shape() const {
  Extents lengths;
  for (const Axis& axis : axes) lengths.push_back(axis.length);
  return lengths;
}

Array paged_array(Stack stack, const Piece& piece) {
  const Extents shape = stack.shape();
  Extents chunk;
  for (const Axis& axis : stack.axes) {
    const Index across = axis.part == Axis::Part::rows ? piece.rows : piece.columns;
    const bool is_cut = axis.part == Axis::Part::rows || axis.part == Axis::Part::columns;
    chunk.push_back(is_cut ? std::min(across, axis.length) : 1);
  }
  FileNotes notes{{stack.file.path}};
  if (std::ranges::any_of(stack.pages, &Page::mask)) notes.once_ignored.emplace_back("mask");
  const auto shared = std::make_shared<const Stack>(std::move(stack));
  return {shape, chunk, [shared] { return StackReader(shared); }, notes};
}

}  // namespace fp64sim::tiffs
