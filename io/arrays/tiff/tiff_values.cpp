#include "io/arrays/tiff/tiff_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "io/arrays/attribute_text.hpp"
#include "io/arrays/tiff/tiff_axes.hpp"

namespace fp64sim::tiffs {
namespace {

constexpr std::uint32_t kGdalMetadata = 42112, kGdalNoData = 42113;

using Polynomial = std::vector<double>;  // the constant first; empty to leave the values as they are

struct Meaning {
  std::vector<double> missing;
  std::vector<Polynomial> by_sample;
  bool clips_at_zero = false;

  double operator()(double stored, Index sample) const {
    if (std::ranges::count(missing, stored) > 0) return NAN;
    const Polynomial& polynomial = by_sample[sample];
    if (polynomial.empty()) return stored;
    double value = polynomial.back();
    for (auto term = polynomial.rbegin() + 1; term != polynomial.rend(); ++term)
      value = value * stored + *term;
    return clips_at_zero ? std::max(value, 0.0) : value;
  }
};

std::optional<double> number_after(std::string_view text, std::string_view key, std::string_view ends) {
  const std::vector<double> numbers = numbers_in(value_after(text, key, ends).value_or(""));
  return numbers.empty() ? std::nullopt : std::optional(numbers[0]);
}

// ImageJ numbers its functions. 0 to 3 are the polynomials of degree 1 to 4. It calibrates only grey
// integers of 8 and 16 bits, and holds signed ones shifted by 32768.
Polynomial imagej_calibration(const ArrayFile& file, std::string_view description, const PageFormat& format) {
  constexpr double kLastPolynomial = 3, kNoFunction = 20;
  const double function = number_after(description, "\ncf=", "\n").value_or(kNoFunction);
  if (!description.starts_with("ImageJ=") || function == kNoFunction || format.bits > 16 ||
      format.samples > 1 || format.kind == NumberType::Kind::floating) {
    return {};
  }
  Polynomial terms;
  while (const auto term = number_after(description, fmt::format("\nc{}=", terms.size()), "\n"))
    terms.push_back(*term);
  const bool is_signed = format.kind == NumberType::Kind::signed_integer;
  if (function == 0 && terms == Polynomial{is_signed ? -32768.0 : 0.0, 1}) return {};
  if (is_signed || !(function >= 0 && function <= kLastPolynomial) ||
      std::ssize(terms) < static_cast<Index>(function) + 2) {
    file.refuse_once_misread(
        fmt::format("has a calibration by ImageJ's function {}{}, which cannot be applied", function,
                    is_signed ? " on signed samples" : ""),
        "apply it in ImageJ, with Image > Type > 32-bit; or, for the numbers as they are stored, " +
            python_that_converts("tifffile", "tifffile.imread(FILE)"));
  }
  terms.resize(static_cast<std::size_t>(function) + 2);
  return terms;
}

// <Item name="SCALE" sample="0" role="scale">0.01</Item>
void add_gdal_scales(std::string_view xml, std::vector<Polynomial>& by_sample) {
  for (std::size_t at = xml.find("<Item "); at != std::string_view::npos; at = xml.find("<Item ", at + 1)) {
    const std::string_view item = xml.substr(at, xml.find("</", at) - at);
    const std::string_view role = value_after(item, " role=\"", "\"").value_or("");
    const std::optional<double> value = number_after(item, ">", "<");
    const double sample = number_after(item, " sample=\"", "\"").value_or(-1);
    if (!value || !(sample >= 0 && sample < static_cast<double>(by_sample.size()))) continue;
    if (!(role == "scale" && *value != 1) && !(role == "offset" && *value != 0)) continue;
    Polynomial& line = by_sample[static_cast<std::size_t>(sample)];
    if (line.empty()) line = {-0.0, 1};
    line[role == "scale" ? 1 : 0] = *value;
  }
}

std::vector<double> gdal_no_data(std::string text, const PageFormat& format) {
  std::ranges::replace(text, ',', '.');  // it was printed in the writer's locale
  std::vector<double> marks = numbers_in(text);
  if (marks.empty() || format.kind != NumberType::Kind::floating) return marks;
  const std::vector<long double> floats = floats_marked_by(marks[0], format.bits);
  return {floats.begin(), floats.end()};
}

}  // namespace

Array with_tags_applied(const Array& stored, const ArrayFile& file, const File& page, int sample_axis) {
  const PageFormat format = page.format();
  const std::string description = page.description();
  const Polynomial calibration = imagej_calibration(file, description, format);
  Meaning meaning{gdal_no_data(page.text_tag(kGdalNoData), format),
                  std::vector<Polynomial>(format.samples, calibration),
                  !calibration.empty() && description.find("\nzeroclip=true") != std::string::npos};
  add_gdal_scales(page.text_tag(kGdalMetadata), meaning.by_sample);
  FileNotes notes = stored.notes();
  if (!meaning.missing.empty()) notes.once_ignored.emplace_back("no-data value");
  if (!std::ranges::all_of(meaning.by_sample, [](const Polynomial& each) { return each.empty(); })) {
    notes.once_ignored.emplace_back("calibration");
  } else if (meaning.missing.empty()) {
    return stored;
  }
  const auto open = [=] {
    return [=, read = stored.open()](const Region& region, std::span<double> values) {
      read(region, values);
      const bool has_samples = sample_axis >= 0;
      const Index first = has_samples ? region.start[sample_axis] : 0;
      const Index count = has_samples ? region.count[sample_axis] : 1;
      const Index apart = element_count({region.count.begin() + sample_axis + 1, region.count.end()});
      for (Index i = 0; i < std::ssize(values); ++i)
        values[i] = meaning(values[i], first + i / apart % count);
    };
  };
  return {stored.shape(), stored.chunk(), open, notes};
}

}  // namespace fp64sim::tiffs
