#include "io/arrays/tiff/tiff_axes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

namespace fp64sim::tiffs {
namespace {

using Part = Axis::Part;
using Text = std::string_view;

Index count_in(const ArrayFile& file, std::optional<Text> text, Index otherwise, Index least = 1) {
  if (!text) return otherwise;
  text->remove_prefix(std::min(text->find_first_not_of(' '), text->size()));
  std::int32_t count = 0;
  if (std::from_chars(text->data(), text->data() + text->size(), count).ec != std::errc() || count < least)
    refuse_damage(file, "its description has a count that makes no sense");
  return count;
}

FileTimeStep time_step_in(std::optional<Text> length, std::optional<Text> unit) {
  FileTimeStep step{.seconds = seconds_in(unit.value_or("s"))};
  if (length) std::from_chars(length->data(), length->data() + length->size(), step.length);
  return step;
}

std::vector<Axis> with_page(std::vector<Axis> axes, const PageFormat& format) {
  if (format.is_planar) axes.push_back({'S', format.samples, Part::planes});
  axes.push_back({'Y', format.height, Part::rows});
  axes.push_back({'X', format.width, Part::columns});
  if (format.interleaved() > 1) axes.push_back({'S', format.samples, Part::samples});
  return axes;
}

Arrangement by_imagej(const ArrayFile& file, Text description, const PageFormat& format) {
  const auto count = [&](Text key) {
    return count_in(file, value_after(description, fmt::format("\n{}=", key), "\n"), 1);
  };
  std::vector<Axis> axes{{'T', count("frames")}, {'Z', count("slices")}, {'C', count("channels")}};
  const Index images = Arrangement{axes}.page_count();
  if (images == 1) {
    axes[1].length = count("images");
  } else if (count("images") != images) {
    refuse_damage(file, "its frames, slices and channels do not multiply to its images");
  }
  const Text order = value_after(description, "\norder=", "\n").value_or("czt");
  if (order.find('z') < order.find('c')) std::swap(axes[1], axes[2]);
  return {.axes = with_page(axes, format),
          .time_step = time_step_in(value_after(description, "\nfinterval=", "\n"),
                                    value_after(description, "\ntunit=", "\n"))};
}

// The start tags of the XML elements with this name, in any namespace.
std::vector<std::string> elements(Text xml, Text name) {
  std::vector<std::string> found;
  for (std::size_t start = xml.find('<'); start != Text::npos; start = xml.find('<', start + 1)) {
    const Text tag = xml.substr(start + 1, xml.find_first_of("<>", start + 1) - start - 1);
    const Text own = tag.substr(0, tag.find_first_of(" \t\r\n/"));
    if (own.substr(own.find(':') + 1) != name) continue;
    std::string& plain = found.emplace_back(tag);
    std::ranges::replace(plain, '\'', '"');
    std::ranges::replace_if(
        plain, [](unsigned char letter) { return std::isspace(letter) != 0; }, ' ');
  }
  return found;
}

std::optional<Text> attribute(Text element, Text name) {
  return value_after(element, fmt::format(" {}=\"", name), "\"");
}

// Each TiffData puts a run of planes into a run of pages.
std::vector<Index> ome_pages(const ArrayFile& file, Text xml, const std::vector<Axis>& axes, Index pages) {
  constexpr Text kMismatch = "its OME description does not give each plane a page of its own";
  const std::vector<std::string> runs = elements(xml, "TiffData");
  if (runs.empty()) return {};
  std::vector<Index> page_of(pages, -1);
  std::vector<bool> is_used(pages);
  for (const std::string& run : runs) {
    Index plane = 0;
    for (const Axis& axis : axes) {
      const Index first = count_in(file, attribute(run, fmt::format("First{}", axis.letter)), 0, 0);
      if (first >= axis.length) refuse_kind(file, fmt::format("cannot be read: {}", kMismatch));
      plane = plane * axis.length + first;
    }
    const Index page = count_in(file, attribute(run, "IFD"), 0, 0);
    const Index count = count_in(file, attribute(run, "PlaneCount"), attribute(run, "IFD") ? 1 : pages);
    for (Index i = 0; i < count; ++i) {
      if (std::max(plane, page) + i >= pages || is_used[page + i]) break;
      page_of[plane + i] = page + i;
      is_used[page + i] = true;
    }
  }
  if (std::ranges::count(page_of, -1) > 0) refuse_kind(file, fmt::format("cannot be read: {}", kMismatch));
  return page_of;
}

Arrangement by_ome(const ArrayFile& file, Text xml, const PageFormat& format, Index pages) {
  const std::vector<std::string> images = elements(xml, "Pixels");
  if (images.empty()) refuse_kind(file, "is one part of an OME image that is described in another file");
  if (images.size() > 1)
    refuse_kind(file, fmt::format("holds {} OME images, but only one can be read", images.size()));
  if (xml.find("ModuloAlong") != Text::npos)
    refuse_kind(file, "folds further axes into Z, C or T (OME's Modulo), so it is not one volume");
  const Text order = attribute(images[0], "DimensionOrder").value_or("");
  if (!order.starts_with("XY") || !std::ranges::is_permutation(order, Text("XYZCT")))
    refuse_damage(file, "its OME description has no order of axes");
  std::vector<Axis> axes;
  for (const char letter : {order[4], order[3], order[2]}) {
    const Index size = count_in(file, attribute(images[0], fmt::format("Size{}", letter)), 1);
    axes.push_back({letter, letter == 'C' ? ceil_div(size, format.samples) : size});
  }
  Arrangement arrangement{with_page(axes, format)};
  arrangement.time_step =
      time_step_in(attribute(images[0], "TimeIncrement"), attribute(images[0], "TimeIncrementUnit"));
  if (arrangement.page_count() == pages) arrangement.pages = ome_pages(file, xml, axes, pages);
  return arrangement;
}

// tifffile keeps the shape of the array that it was given. Nothing if the pages have changed since.
std::optional<Arrangement> by_tifffile(const ArrayFile& file, Text description, const PageFormat& format) {
  constexpr std::size_t kMostAxes = 64;
  std::vector<Axis> axes;
  for (Text rest = value_after(description, "\"shape\": [", "]").value_or(""); !rest.empty();) {
    if (axes.size() == kMostAxes) return std::nullopt;
    axes.push_back({'Q', count_in(file, rest, 1, 0)});
    rest.remove_prefix(std::min(rest.find(','), rest.size() - 1) + 1);
  }
  const std::vector<Axis> page = with_page({}, format);
  auto end = axes.end();
  const auto ends_with_page = [&] {
    return end - axes.begin() >= std::ssize(page) &&
           std::ranges::equal(end - std::ssize(page), end, page.begin(), page.end(), {}, &Axis::length,
                              &Axis::length);
  };
  for (; !ends_with_page(); --end) {
    if (end == axes.begin() || end[-1].length != 1) return std::nullopt;
  }
  const auto first = end - std::ssize(page);
  std::ranges::copy(page, first);
  const Text letters = value_after(description, "\"axes\": \"", "\"").value_or("");
  if (letters.size() == axes.size() && letters.find('Y') != Text::npos) {
    const bool suits_pages = std::ranges::equal(
        page, letters.substr(first - axes.begin(), page.size()), [](const Axis& axis, char letter) {
          return axis.letter == letter || (axis.letter == 'S' && letter == 'C');
        });
    for (auto axis = axes.begin(); axis != (suits_pages ? first : axes.end()); ++axis)
      axis->letter = letters[axis - axes.begin()];
    return Arrangement{axes, {}, !suits_pages, std::string(letters)};
  }
  // Unasked, tifffile stores a volume of three or four layers as the planes of one colour picture.
  const bool has_channels = format.samples > 1 && axes.size() <= 4 && !(format.is_planar && axes.size() == 3);
  return Arrangement{axes, {}, !has_channels};
}

}  // namespace

std::optional<Text> value_after(Text text, Text key, Text ends) {
  const std::size_t found = text.find(key);
  if (found == Text::npos) return std::nullopt;
  text.remove_prefix(found + key.size());
  return text.substr(0, text.find_first_of(ends));
}

Index Arrangement::page_count() const {
  Extents lengths;
  for (const Axis& axis : axes) {
    if (axis.part == Part::pages) lengths.push_back(axis.length);
  }
  return element_count(lengths);
}

Arrangement arrangement_of(const ArrayFile& file, Text description, const PageFormat& format, Index pages) {
  if (!elements(description, "OME").empty()) return by_ome(file, description, format, pages);
  std::optional<Arrangement> described;
  if (description.starts_with("ImageJ=")) described = by_imagej(file, description, format);
  if (description.starts_with('{')) described = by_tifffile(file, description, format);
  // A stack that was written a picture at a time describes each alone.
  if (described && (described->page_count() != 1 || pages == 1)) return *described;
  return {with_page({{'Z', pages}}, format)};
}

}  // namespace fp64sim::tiffs
