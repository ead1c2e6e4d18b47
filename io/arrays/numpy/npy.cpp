#include "io/arrays/numpy/npy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "engine/core/wording.hpp"

namespace fp64sim::npy {
namespace {

[[noreturn]] void refuse_header(const ArrayFile& file) {
  file.refuse("is a .npy file whose header is damaged or cut short", "write it again with numpy.save");
}

void skip_any(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dict of three plain values. This gives all that follows one's key.
std::string_view value_of(const ArrayFile& file, std::string_view header, std::string_view key) {
  const std::size_t found = header.find(key);
  if (found == std::string_view::npos) refuse_header(file);
  header.remove_prefix(found + key.size());
  skip_any(header, "'\"");
  skip_any(header, ": ");
  if (header.empty()) refuse_header(file);
  return header;
}

NumberType number_type(const ArrayFile& file, std::string_view value) {
  if (value[0] == '[') {
    file.refuse("holds records with named parts, not numbers",
                "save one part: numpy.save(FILE, array[NAME])");
  }
  const std::string_view spelling = value.substr(1, value.find(value[0], 1) - 1);
  if (const auto type = NumberType::parse(spelling)) return *type;
  if (spelling.find('c') == 1) {
    file.refuse("holds complex numbers, but only real ones can be read",
                "save array.real and array.imag apart");
  }
  const std::string what = spelling == "|O" ? "Python objects" : "values of type " + in_quotes(spelling);
  file.refuse(fmt::format("holds {}, not integers, booleans or floats", what),
              "save the numbers alone: numpy.save(FILE, numpy.asarray(array, float))");
}

Extents shape_of(const ArrayFile& file, std::string_view value) {
  constexpr std::size_t kMostAxes = 64;
  if (value[0] != '(') refuse_header(file);
  Extents shape;
  for (skip_any(value, "( "); !value.starts_with(')'); skip_any(value, "L, ")) {  // Python 2 wrote (3L, 4L)
    Index length = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), length);
    if (error != std::errc() || length < 0 || shape.size() == kMostAxes) refuse_header(file);
    shape.push_back(length);
    value.remove_prefix(end - value.data());
  }
  return shape;
}

}  // namespace

Array open(const ArrayFile& file, std::string_view head, Index file_bytes, const Bytes& bytes) {
  constexpr std::size_t kLengthAt = kMagic.size() + 2;
  if (head.size() < kLengthAt + 4) refuse_header(file);
  const int version = static_cast<unsigned char>(head[kMagic.size()]);
  if (version < 1 || version > 3) {
    file.refuse(fmt::format("is a .npy file of version {}; versions 1 to 3 can be read", version));
  }
  const std::size_t header_at = kLengthAt + (version == 1 ? 2 : 4);
  std::size_t length = 0;
  for (std::size_t i = header_at; i-- > kLengthAt;)
    length = length << 8 | static_cast<unsigned char>(head[i]);
  if (header_at + length > head.size()) refuse_header(file);
  const std::string_view header = head.substr(header_at, length);

  const NumberType type = number_type(file, value_of(file, header, "descr"));
  Extents shape = shape_of(file, value_of(file, header, "shape"));
  const std::string_view order = value_of(file, header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) refuse_header(file);

  const auto offset = static_cast<Index>(header_at + length);
  if (element_count(shape) > (file_bytes - offset) / type.bytes) {
    const double needed = std::accumulate(shape.begin(), shape.end(), 1.0 * type.bytes, std::multiplies<>());
    file.refuse(fmt::format("is cut short: its shape {} needs {:.0f} bytes of values, but it holds {}",
                            shape_text(shape), needed, file_bytes - offset),
                "copy or write it again");
  }
  if (order.starts_with("False")) return flat_array(bytes, type, shape, offset);
  std::reverse(shape.begin(), shape.end());
  std::vector<int> reversed(shape.size());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return flat_array(bytes, type, shape, offset).transposed(reversed);
}

}  // namespace fp64sim::npy
