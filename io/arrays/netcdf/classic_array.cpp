#include "io/arrays/netcdf/classic_array.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <sstream>
#include <utility>

#include "engine/core/wording.hpp"
#include "io/arrays/attribute_text.hpp"
#include "io/arrays/dataset_choice.hpp"
#include "io/arrays/flat_array.hpp"
#include "io/arrays/hdf5/hdf5_file.hpp"
#include "io/arrays/netcdf/classic_header.hpp"
#include "io/arrays/netcdf/encoding.hpp"

namespace fp64sim::netcdf {
namespace {

using Entry = ClassicHeader::Entry;

Type type_of(const NumberType& type) {
  return {type.kind == NumberType::Kind::floating, type.kind == NumberType::Kind::signed_integer,
          8 * type.bytes};
}

// A double cannot hold a 64-bit integer, so such a one is read as two halves.
constexpr NumberType kHalf{NumberType::Kind::unsigned_integer, 4, true};

std::vector<long double> joined_halves(std::span<const double> halves, bool is_signed) {
  std::vector<long double> wholes(halves.size() / 2);
  for (std::size_t i = 0; i < wholes.size(); ++i) {
    const double high = halves[2 * i];
    wholes[i] = (is_signed && high >= 0x1p31 ? high - 0x1p32 : high) * 0x1p32L + halves[2 * i + 1];
  }
  return wholes;
}

std::string text_in(const Entry& entry, const char* name) {
  const auto found = entry.attributes.find(name);
  if (found == entry.attributes.end() || found->second.type) return "";
  std::string text = found->second.bytes.substr(0, found->second.bytes.find('\0'));
  return text.erase(text.find_last_not_of(' ') + 1);  // Fortran pads with spaces
}

std::optional<Numbers> numbers_of(const Entry& entry, const char* name) {
  const auto found = entry.attributes.find(name);
  if (found == entry.attributes.end()) return std::nullopt;
  const auto& [stored, bytes] = found->second;
  if (!stored) {
    const std::vector<double> values = numbers_in(text_in(entry, name));
    return Numbers{{values.begin(), values.end()}, {}, true};
  }
  const Type type = type_of(*stored);
  const bool is_long = !type.is_float && type.bits == 64;
  const NumberType unit = is_long ? kHalf : *stored;
  std::vector<double> values(bytes.size() / unit.bytes);
  unit.decode(reinterpret_cast<const unsigned char*>(bytes.data()), values);
  if (is_long) return Numbers{joined_halves(values, type.is_signed), type};
  return Numbers{{values.begin(), values.end()}, type};
}

class ClassicFile {
 public:
  ClassicFile(const ArrayFile& file, Index file_bytes)
      : file_(file), file_bytes_(file_bytes), header_(read_classic_header(file, file_bytes)) {}

  Array open() const {
    if (find("image") != nullptr && find("image-max") != nullptr)
      file_.refuse("is a MINC volume, which scales its values in its own way", hdf5::kFromMinc);
    const Entry& entry = choose();
    if (!entry.type) file_.refuse("holds text, not integers or floats", "choose another 'dataset'");
    std::vector<Dimension> dimensions;
    dimensions.reserve(entry.axes.size());
    for (const std::size_t axis : entry.axes) dimensions.push_back(dimension_of(entry, axis));
    settle_roles(dimensions);
    return decoded(entry, std::move(dimensions));
  }

 private:
  const Entry* find(std::string_view name) const {
    const auto found = std::ranges::find(header_.variables, name, &Entry::name);
    return found == header_.variables.end() ? nullptr : &*found;
  }

  bool is_coordinate(const Entry& entry) const {
    return !entry.axes.empty() && header_.axes[entry.axes[0]].name == entry.name;
  }

  const Entry& choose() const {
    if (const Entry* named = find(wanted_dataset(file_))) return *named;
    std::vector<std::string> names;
    for (const Entry& entry : header_.variables) {
      if (!is_coordinate(entry)) names.push_back(entry.name);
    }
    if (names.empty()) file_.refuse("is a NetCDF-3 file without any dataset");
    if (file_.dataset || names.size() > 1) refuse_choice_of_dataset(file_, names);
    return *find(names[0]);
  }

  Extents shape_of(const Entry& entry) const {
    Extents shape;
    for (const std::size_t axis : entry.axes) shape.push_back(header_.axes[axis].length);
    return shape;
  }

  // The variable's values alone, as if its records followed each other.
  Bytes bytes_in(const Entry& entry) const {
    const Index records = entry.has_records ? shape_of(entry)[0] : 1;
    const Index room = file_bytes_ - entry.first_byte - entry.bytes;
    if (records > 0 && room < element_count({records - 1, header_.record_bytes}))
      refuse_damage(file_, fmt::format("it ends before the values of {} do", in_quotes(entry.name)));
    const auto open = [whole = bytes_of(file_), first = entry.first_byte, length = entry.bytes,
                       apart = header_.record_bytes] {
      return [=, read = whole.open()](Index offset, std::span<unsigned char> bytes) {
        while (!bytes.empty()) {
          const Index count = std::min(std::ssize(bytes), length - offset % length);
          read(first + offset / length * apart + offset % length, bytes.first(count));
          bytes = bytes.subspan(count);
          offset += count;
        }
      };
    };
    return {file_.path, open};
  }

  Encoding encoding_of(const Entry& entry) const {
    Variable variable{type_of(entry.type.value()), [&](const char* name) { return numbers_of(entry, name); },
                      [&](const char* name) { return text_in(entry, name); }};
    variable.python_that_unscales = fmt::format(
        "    import netCDF4\n    with netCDF4.Dataset(FILE, 'r+') as file: file['{}'].scale_factor = 1.0",
        entry.name);
    FileNotes unused;  // no release has read these files in another way
    return {file_, variable, unused};
  }

  Array decoded(const Entry& entry, std::vector<Dimension> dimensions = {}) const {
    const Encoding encoding = encoding_of(entry);
    const NumberType type = entry.type.value();
    const Extents shape = shape_of(entry);
    Extents in_halves = shape;
    in_halves.push_back(2);
    const Array stored = encoding.needs_long_double() ? flat_array(bytes_in(entry), kHalf, in_halves, 0)
                                                      : flat_array(bytes_in(entry), type, shape, 0);
    const auto open = [=] {
      return [=, read = stored.open()](Region region, std::span<double> values) {
        if (!encoding.needs_long_double()) {
          read(region, values);
          return encoding.decode(values);
        }
        region.start.push_back(0);
        region.count.push_back(2);
        std::vector<double> halves(2 * values.size());
        read(region, halves);
        encoding.decode(joined_halves(halves, type_of(type).is_signed), values);
      };
    };
    return {shape, Extents(shape.size(), 1), open, stored.notes(), std::move(dimensions)};
  }

  Coordinates coordinates_in(const Entry& entry) const {
    constexpr Index kMostRead = Index{1} << 26;
    if (!entry.type || entry.axes.size() != 1 || shape_of(entry)[0] < 2) return {};
    const Array array = decoded(entry);
    std::vector<double> values(std::min(array.shape()[0], kMostRead));
    array.open()({{0}, {std::ssize(values)}}, values);
    const Type type = type_of(*entry.type);
    if (!type.is_float) return {std::move(values), 0, std::abs(encoding_of(entry).scale())};
    return {std::move(values), type.bits == 32 ? FLT_MANT_DIG : DBL_MANT_DIG};
  }

  Dimension described_by(const Entry& entry) const {
    return described_dimension(
        entry.name, [&](const char* name) { return text_in(entry, name); }, coordinates_in(entry));
  }

  // As in io/arrays/hdf5/hdf5_dimensions.cpp, one variable in the attribute `coordinates` may stand in.
  Dimension dimension_of(const Entry& entry, std::size_t axis) const {
    const std::string& name = header_.axes[axis].name;
    const Entry* own = find(name);
    const bool has_own = own != nullptr && is_coordinate(*own);
    Dimension dimension =
        has_own ? described_by(*own) : described_dimension(name, [](const char*) { return ""; }, {});
    if (has_own && dimension.role != 0) return dimension;
    std::vector<Dimension> found;
    std::istringstream words(text_in(entry, "coordinates"));
    for (std::string word; words >> word;) {
      const Entry* other = find(word);
      if (other == nullptr || other == own || other->axes != std::vector{axis}) continue;
      if (Dimension each = described_by(*other); each.role != 0) found.push_back(std::move(each));
    }
    const bool stands_in = found.size() == 1 && (dimension.role == 0 || dimension.role == found[0].role);
    return stands_in ? found[0] : dimension;
  }

  const ArrayFile& file_;
  Index file_bytes_;
  ClassicHeader header_;
};

}  // namespace

bool is_classic(std::string_view head) {
  return head.starts_with("CDF\1") || head.starts_with("CDF\2") || head.starts_with("CDF\5");
}

Array open_classic(const ArrayFile& file, Index file_bytes) { return ClassicFile(file, file_bytes).open(); }

}  // namespace fp64sim::netcdf
