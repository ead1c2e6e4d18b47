#include "engine/plan/boxes/range.hpp"

#include <algorithm>
#include <limits>

namespace fp64sim {
namespace {

ValueRange hull_of(const ValueRange& a, const ValueRange& b) {
  if (!a.is_finite() || !b.is_finite()) return {};
  return {apply(Op::min, a.lo, b.lo), apply(Op::max, a.hi, b.hi)};
}

ValueRange magnitudes_of(const ValueRange& range) {
  const double low = std::abs(range.lo), high = std::abs(range.hi);
  return {range.truth() == true ? std::min(low, high) : 0, std::max(low, high)};
}

ValueRange over_corners(Op op, const std::array<ValueRange, 3>& operands) {
  ValueRange all;
  for (int corner = 0; corner < 1 << info(op).arity; ++corner) {
    const auto end = [&](int i) { return (corner >> i) % 2 == 0 ? operands[i].lo : operands[i].hi; };
    const double value = apply(op, end(0), end(1), end(2));
    all = corner == 0 ? ValueRange{value, value} : hull_of(all, {value, value});
  }
  return all;
}

// For a function that is never negative, and monotonic but for its own few ulps of error.
ValueRange with_slack(const ValueRange& range) {
  constexpr double kSlack = 0x1p-40, kTiny = std::numeric_limits<double>::min();
  if (!range.is_finite()) return {};
  return {std::max(0.0, range.lo * (1 - kSlack) - kTiny), range.hi * (1 + kSlack) + kTiny};
}

// Operands of any value may leave these with a known result.
std::optional<ValueRange> range_of_logic(Op op, const std::array<ValueRange, 3>& operands) {
  const std::optional<bool> first = operands[0].truth(), second = operands[1].truth();
  if (op == Op::where) return first ? operands[*first ? 1 : 2] : hull_of(operands[1], operands[2]);
  if (op == Op::logical_not) return ValueRange::of_truth(first ? std::optional(!*first) : std::nullopt);
  if (op != Op::logical_and && op != Op::logical_or) return std::nullopt;
  const bool decisive = op == Op::logical_or;
  if (first == decisive || second == decisive) return ValueRange::of_truth(decisive);
  return ValueRange::of_truth(first && second ? first : std::nullopt);
}

}  // namespace

ValueRange ValueRange::of_truth(std::optional<bool> truth) {
  return {truth.value_or(false) ? 1.0 : 0.0, truth.value_or(true) ? 1.0 : 0.0};
}

std::optional<bool> ValueRange::truth() const {
  if (is_finite() && (lo > 0 || hi < 0)) return true;
  return lo == 0 && hi == 0 ? std::optional(false) : std::nullopt;
}

bool gives_truth(Op op) {
  constexpr std::array kTests{Op::less,      Op::less_equal,  Op::greater,     Op::greater_equal, Op::equal,
                              Op::not_equal, Op::logical_not, Op::logical_and, Op::logical_or};
  return std::ranges::count(kTests, op) > 0;
}

bool needs_only_operands(Op op) { return !reads_table(op) && op != Op::element; }

ValueRange range_of(const Instruction& instruction, std::array<ValueRange, 3> operands) {
  const Op op = instruction.op;
  if (const std::optional<ValueRange> range = range_of_logic(op, operands)) return *range;
  const auto used = std::span(operands).first(info(op).arity);
  if (!needs_only_operands(op) || !std::ranges::all_of(used, &ValueRange::is_finite))
    return gives_truth(op) ? ValueRange::of_truth({}) : ValueRange{};
  auto& [a, b, c] = operands;
  if (std::ranges::all_of(used, &ValueRange::is_single)) {
    const double value = apply(op, a.lo, b.lo, c.lo);
    return std::isfinite(value) ? ValueRange{value, value} : ValueRange{};
  }
  switch (op) {
    case Op::abs:
      return magnitudes_of(a);
    case Op::equal:
    case Op::not_equal:
      return ValueRange::of_truth(a.hi < b.lo || b.hi < a.lo ? std::optional(op != Op::equal) : std::nullopt);
    case Op::divide:
      return b.truth() == true ? over_corners(op, operands) : ValueRange{};
    case Op::exp:
      return with_slack(over_corners(op, operands));
    case Op::hypot:
      return with_slack(over_corners(op, {magnitudes_of(a), magnitudes_of(b)}));
    case Op::multiply:
    case Op::fma:
      if (instruction.operands[0] == instruction.operands[1]) a = b = magnitudes_of(a);  // a square
      return over_corners(op, operands);
    default:
      constexpr std::array kMonotonic{Op::negate, Op::sqrt,       Op::floor,    Op::ceil,         Op::round,
                                      Op::sign,   Op::add,        Op::subtract, Op::min,          Op::max,
                                      Op::less,   Op::less_equal, Op::greater,  Op::greater_equal};
      return std::ranges::count(kMonotonic, op) > 0 ? over_corners(op, operands) : ValueRange{};
  }
}

}  // namespace fp64sim
