#include "io/arrays/number_type.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace fp64sim {
namespace {

using Kind = NumberType::Kind;

struct Half {
  std::uint16_t bits;

  explicit operator double() const {
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    double magnitude = fraction == 0 ? INFINITY : NAN;
    if (exponent < 31)
      magnitude = (exponent == 0 ? 2 * fraction : 1024 + fraction) * 0x1p-25 * (1 << exponent);
    return bits >> 15 == 0 ? magnitude : -magnitude;
  }
};

struct Boolean {
  std::uint8_t byte;
  explicit operator double() const { return byte != 0 ? 1 : 0; }
};

template <class Number, bool kSwapped>
void decode_as(const unsigned char* stored, std::span<double> values) {
  for (double& value : values) {
    std::array<unsigned char, sizeof(Number)> bytes;
    std::memcpy(bytes.data(), stored, bytes.size());
    if constexpr (kSwapped) std::reverse(bytes.begin(), bytes.end());
    value = static_cast<double>(std::bit_cast<Number>(bytes));
    stored += bytes.size();
  }
}

struct Decoder {
  Kind kind;
  int bytes;
  void (*native)(const unsigned char*, std::span<double>);
  void (*swapped)(const unsigned char*, std::span<double>);
};

template <class Number>
constexpr Decoder decoder(Kind kind) {
  return {kind, sizeof(Number), decode_as<Number, false>, decode_as<Number, true>};
}

constexpr Decoder kDecoders[] = {
    decoder<Boolean>(Kind::boolean),
    decoder<std::int8_t>(Kind::signed_integer),
    decoder<std::int16_t>(Kind::signed_integer),
    decoder<std::int32_t>(Kind::signed_integer),
    decoder<std::int64_t>(Kind::signed_integer),
    decoder<std::uint8_t>(Kind::unsigned_integer),
    decoder<std::uint16_t>(Kind::unsigned_integer),
    decoder<std::uint32_t>(Kind::unsigned_integer),
    decoder<std::uint64_t>(Kind::unsigned_integer),
    decoder<Half>(Kind::floating),
    decoder<float>(Kind::floating),
    decoder<double>(Kind::floating),
    decoder<long double>(Kind::floating),
};

const Decoder* decoder_of(const NumberType& type) {
  for (const Decoder& each : kDecoders) {
    if (each.kind == type.kind && each.bytes == type.bytes) return &each;
  }
  return nullptr;
}

constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"bool", "b1"},  {"?", "b1"},   {"half", "f2"},  {"single", "f4"}, {"double", "f8"},
    {"float", "f8"}, {"int", "i8"}, {"short", "i2"}, {"ushort", "u2"}, {"ubyte", "u1"},
};

struct Prefix {
  std::string_view text;
  Kind kind;
  int units_per_byte;
};

constexpr Prefix kPrefixes[] = {
    {"float", Kind::floating, 8}, {"int", Kind::signed_integer, 8}, {"uint", Kind::unsigned_integer, 8},
    {"f", Kind::floating, 1},     {"i", Kind::signed_integer, 1},   {"u", Kind::unsigned_integer, 1},
    {"b", Kind::boolean, 1},
};

}  // namespace

std::optional<NumberType> NumberType::parse(std::string_view spelling) {
  const bool big_endian =
      spelling.starts_with('>') || (std::endian::native == std::endian::big && !spelling.starts_with('<'));
  if (spelling.find_first_of("<>=|") == 0) spelling.remove_prefix(1);
  for (const auto& [alias, code] : kAliases) {
    if (spelling == alias) spelling = code;
  }
  for (const Prefix& prefix : kPrefixes) {
    if (!spelling.starts_with(prefix.text)) continue;
    const char* end = spelling.data() + spelling.size();
    int size = 0;
    if (std::from_chars(spelling.data() + prefix.text.size(), end, size).ptr != end) continue;
    const NumberType type{prefix.kind, size / prefix.units_per_byte, big_endian};
    if (size % prefix.units_per_byte == 0 && type.is_readable()) return type;
  }
  return std::nullopt;
}

bool NumberType::is_readable() const { return decoder_of(*this) != nullptr; }

bool NumberType::is_double() const {
  return kind == Kind::floating && bytes == 8 && big_endian == (std::endian::native == std::endian::big);
}

void NumberType::decode(const unsigned char* stored, std::span<double> values) const {
  const Decoder& decoder = *decoder_of(*this);
  (big_endian == (std::endian::native == std::endian::big) ? decoder.native : decoder.swapped)(stored,
                                                                                               values);
}

}  // namespace fp64sim
