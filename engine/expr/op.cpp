#include "engine/expr/op.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include "engine/expr/elementary_derived.hpp"
#include "engine/expr/interpolation.hpp"
#include "engine/expr/philox.hpp"

namespace fp64sim {
namespace {

double modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// NaN if either is, and -0 is below +0. kernels/templates/common/cell_math.hpp explains the bits.
double minimum(double a, double b) {
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(b < a ? b : a) |
                               std::bit_cast<std::uint64_t>(a < b ? a : b));
}

double maximum(double a, double b) { return -minimum(-a, -b); }

double philox(double seed, double cell, double stream) {
  const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  const auto key = std::bit_cast<std::uint64_t>(seed + 0.0);  // -0 and 0 are one seed
  const auto first = static_cast<std::uint64_t>(cell);
  const auto second = static_cast<std::uint64_t>(stream);
  const auto words =
      philox4x32({low(first), low(first >> 32), low(second), low(second >> 32)}, {low(key), low(key >> 32)});
  return static_cast<double>((std::uint64_t{words[0]} << 32 | words[1]) >> 12) * 0x1p-52;
}

double element(double index, double address, double period) {
  const double place = index >= 0 && index < period ? index : modulo(index, period);
  return op::interpolation::array_at(address)[static_cast<std::size_t>(place)];
}

using Loop = void (*)(const double*, const double*, const double*, std::span<double>);

struct Entry {
  OpInfo info;
  Loop loop;
  bool is_transcendental = false;
};

template <class Function>
constexpr int kArity = std::is_invocable_v<Function, double>           ? 1
                       : std::is_invocable_v<Function, double, double> ? 2
                                                                       : 3;

template <auto function>
void loop(const double* a, const double* b, const double* c, std::span<double> results) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if constexpr (kArity<decltype(function)> == 1) {
      results[i] = function(a[i]);
    } else if constexpr (kArity<decltype(function)> == 2) {
      results[i] = function(a[i], b[i]);
    } else {
      results[i] = function(a[i], b[i], c[i]);
    }
  }
}

template <auto function>
constexpr Entry entry(Op op, std::string_view name, bool callable = false) {
  return {{op, name, kArity<decltype(function)>, callable}, loop<function>};
}

template <auto function>
constexpr Entry callable(Op op, std::string_view name) {
  return entry<function>(op, name, true);
}

template <auto function>
constexpr Entry transcendental(Op op, std::string_view name) {
  return {callable<function>(op, name).info, loop<function>, true};
}

// min, max and sign are our own, since libraries differ on NaN and -0.
constexpr std::array kEntries{
    entry<[](double a) { return -a; }>(Op::negate, "negate"),
    entry<[](double a) { return a == 0; }>(Op::logical_not, "logical_not"),
    callable<[](double a) { return std::abs(a); }>(Op::abs, "abs"),
    callable<[](double a) { return std::sqrt(a); }>(Op::sqrt, "sqrt"),
    transcendental<op::exp<double>>(Op::exp, "exp"),
    transcendental<op::log<double>>(Op::log, "log"),
    transcendental<op::sin<double>>(Op::sin, "sin"),
    transcendental<op::cos<double>>(Op::cos, "cos"),
    transcendental<op::tan<double>>(Op::tan, "tan"),
    transcendental<op::sinh<double>>(Op::sinh, "sinh"),
    transcendental<op::cosh<double>>(Op::cosh, "cosh"),
    transcendental<op::tanh<double>>(Op::tanh, "tanh"),
    transcendental<op::atan<double>>(Op::atan, "atan"),
    transcendental<op::erf<double>>(Op::erf, "erf"),
    transcendental<op::asin<double>>(Op::asin, "asin"),
    transcendental<op::acos<double>>(Op::acos, "acos"),
    transcendental<op::asinh<double>>(Op::asinh, "asinh"),
    transcendental<op::acosh<double>>(Op::acosh, "acosh"),
    transcendental<op::atanh<double>>(Op::atanh, "atanh"),
    transcendental<op::expm1<double>>(Op::expm1, "expm1"),
    transcendental<op::log1p<double>>(Op::log1p, "log1p"),
    transcendental<op::log2<double>>(Op::log2, "log2"),
    transcendental<op::log10<double>>(Op::log10, "log10"),
    transcendental<op::erfc<double>>(Op::erfc, "erfc"),
    transcendental<op::cbrt<double>>(Op::cbrt, "cbrt"),
    transcendental<op::hypot<double>>(Op::hypot, "hypot"),
    callable<[](double a) { return std::rint(a); }>(Op::round, "round"),
    callable<[](double a) { return std::floor(a); }>(Op::floor, "floor"),
    callable<[](double a) { return std::ceil(a); }>(Op::ceil, "ceil"),
    callable<[](double a) { return 0 < a ? 1.0 : (a < 0 ? -1.0 : a + 0.0); }>(Op::sign, "sign"),
    entry<[](double a, double b) { return a + b; }>(Op::add, "add"),
    entry<[](double a, double b) { return a - b; }>(Op::subtract, "subtract"),
    entry<[](double a, double b) { return a * b; }>(Op::multiply, "multiply"),
    entry<[](double a, double b) { return a / b; }>(Op::divide, "divide"),
    transcendental<op::pow<double>>(Op::pow, "pow"),
    callable<modulo>(Op::mod, "mod"),
    transcendental<op::atan2<double>>(Op::atan2, "atan2"),
    callable<minimum>(Op::min, "min"),
    callable<maximum>(Op::max, "max"),
    entry<[](double a, double b) { return a < b; }>(Op::less, "less"),
    entry<[](double a, double b) { return a <= b; }>(Op::less_equal, "less_equal"),
    entry<[](double a, double b) { return b < a; }>(Op::greater, "greater"),
    entry<[](double a, double b) { return b <= a; }>(Op::greater_equal, "greater_equal"),
    entry<[](double a, double b) { return a == b; }>(Op::equal, "equal"),
    entry<[](double a, double b) { return a != b; }>(Op::not_equal, "not_equal"),
    entry<[](double a, double b) { return a != 0 && b != 0; }>(Op::logical_and, "logical_and"),
    entry<[](double a, double b) { return a != 0 || b != 0; }>(Op::logical_or, "logical_or"),
    callable<[](double c, double a, double b) { return c != 0 ? a : b; }>(Op::where, "where"),
    entry<[](double a, double b, double c) { return std::fma(a, b, c); }>(Op::fma, "fma"),
    entry<philox>(Op::philox, "philox"),
    entry<op::table<double>>(Op::table, "table"),
    entry<op::table_slope<double>>(Op::table_slope, "table_slope"),
    entry<element>(Op::element, "element"),
};

constexpr auto kByOp = [] {
  std::array<Entry, kEntries.size()> entries{};
  for (const Entry& each : kEntries) entries[static_cast<int>(each.info.op)] = each;
  return entries;
}();

constexpr auto kInfos = [] {
  std::array<OpInfo, kEntries.size()> infos{};
  std::ranges::transform(kByOp, infos.begin(), &Entry::info);
  return infos;
}();

}  // namespace

std::span<const OpInfo> all_ops() { return kInfos; }
const OpInfo& info(Op op) { return kInfos[static_cast<int>(op)]; }
bool is_transcendental(Op op) { return kByOp[static_cast<int>(op)].is_transcendental; }

void apply(Op op, const double* a, const double* b, const double* c, std::span<double> results) {
  kByOp[static_cast<int>(op)].loop(a, b, c, results);
}

double apply(Op op, double a, double b, double c) {
  double result = 0;
  apply(op, &a, &b, &c, {&result, 1});
  return result;
}

double fold(Op op, double a, double b, double c) {
  if (op != Op::pow || !is_whole(b) || b == 0) return apply(op, a, b, c);
  const double power = whole_power(a, static_cast<std::uint64_t>(std::abs(b)), std::multiplies<>());
  return b > 0 ? power : 1 / power;
}

}  // namespace fp64sim
