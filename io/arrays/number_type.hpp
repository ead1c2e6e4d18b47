#pragma once

#include <optional>
#include <span>
#include <string_view>

namespace fp64sim {

// How a file stores one number.
struct NumberType {
  enum class Kind { boolean, signed_integer, unsigned_integer, floating };
  Kind kind = Kind::floating;
  int bytes = 8;
  bool big_endian = false;

  // As NumPy spells it: `float32`, `<f4`, `>u2`. Nothing for a type that is not a real number.
  static std::optional<NumberType> parse(std::string_view spelling);

  bool is_readable() const;
  bool is_double() const;  // as this machine has it, so that there is nothing to decode
  void decode(const unsigned char* stored, std::span<double> values) const;
};

}  // namespace fp64sim
