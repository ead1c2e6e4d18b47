// Bounds on what an operation gives, as it is really rounded. Rounding keeps the order of results, so an
// operation that is monotonic in each operand has its extremes at the corners of their ranges.
#pragma once

#include <array>
#include <cmath>
#include <optional>

#include "engine/plan/pass.hpp"

namespace fp64sim {

// Both ends are included, and -0 lies below +0. Without finite ends, the value may be anything, NaN too.
struct ValueRange {
  double lo = -HUGE_VAL;
  double hi = HUGE_VAL;

  static ValueRange of_truth(std::optional<bool> truth);

  bool is_finite() const { return std::isfinite(lo) && std::isfinite(hi); }
  bool is_single() const { return is_finite() && lo == hi && std::signbit(lo) == std::signbit(hi); }
  std::optional<bool> truth() const;  // as a condition, if all of its values agree
};

bool gives_truth(Op op);          // 0 or 1
bool needs_only_operands(Op op);  // and no array in memory

// Of an instruction that applies an operation. It is exact if each operand is a single value.
ValueRange range_of(const Instruction& instruction, std::array<ValueRange, 3> operands);

}  // namespace fp64sim
