// The operations on doubles, and what each one means. Every backend must give these bits.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace fp64sim {

// clang-format off
enum class Op : std::uint8_t {
  negate, logical_not, abs, sqrt, exp, log, sin, cos, tan, sinh, cosh, tanh, atan, erf, floor, ceil, sign,
  asin, acos, asinh, acosh, atanh, expm1, log1p, log2, log10, erfc, cbrt, round,
  add, subtract, multiply, divide, pow, mod, atan2, hypot, min, max,
  less, less_equal, greater, greater_equal, equal, not_equal, logical_and, logical_or,
  where, fma,
  philox,  // (seed, cell, stream): a number in [0, 1); the last two are whole and not negative
  table, table_slope,  // (x, the address of a table's array); a term has only x, and names the table
  element,  // (index, address, period): array[index modulo period]. Only passes have it
};
// clang-format on

struct OpInfo {
  Op op;
  std::string_view name;  // in generated code, and in a config if `callable`
  int arity;
  bool callable;
};

std::span<const OpInfo> all_ops();
const OpInfo& info(Op op);

// IEEE 754 fixes the results of all other operations. These are in elementary.hpp and
// elementary_derived.hpp, and may change between releases.
bool is_transcendental(Op op);

inline bool reads_table(Op op) { return op == Op::table || op == Op::table_slope; }

// Operands past the arity are ignored.
double apply(Op op, double a, double b = 0, double c = 0);
void apply(Op op, const double* a, const double* b, const double* c, std::span<double> results);

// As `apply`, for operands that are constants: whole powers are multiplied out, so that 10^3 is exactly 1000.
double fold(Op op, double a, double b = 0, double c = 0);

inline bool is_whole(double value) { return std::abs(value) <= 0x1p53 && value == std::floor(value); }

// base^exponent for exponent >= 1, by squaring.
template <class T, class Multiply>
T whole_power(T base, std::uint64_t exponent, Multiply multiply) {
  std::optional<T> result;
  for (; exponent > 1; exponent /= 2) {
    if (exponent % 2 == 1) result = result ? multiply(*result, base) : base;
    base = multiply(base, base);
  }
  return result ? multiply(*result, base) : base;
}

}  // namespace fp64sim
