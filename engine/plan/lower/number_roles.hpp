// Which uses of a number share a uniform. If equal numbers simply were one, a pass would change whenever a
// param happened to equal another number, and would have to be compiled again:
//   k * u + (x + 0.5)   has two uniforms, also for k = 0.5
// If each use had its own, a stencil's equal weights would crowd the registers. So equal numbers are one only
// where they play the same role. This changes no rounding.
#pragma once

#include <span>
#include <vector>

#include "engine/plan/pass.hpp"

namespace fp64sim {

struct NumberUse {
  Value* place;  // that names the constant
  int uniform;   // counted from 0
};

// The uses of constants by the instructions `users` of `code`, and as a pass's `outputs`. Those of 0, 1 and
// -1 are left out where the compiler gains from knowing them.
std::vector<NumberUse> uses_of_numbers(std::span<Instruction> code, std::span<const Value> users,
                                       std::span<Value* const> outputs);

}  // namespace fp64sim
