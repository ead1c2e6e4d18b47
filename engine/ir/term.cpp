#include "engine/ir/term.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "engine/expr/lookup_table.hpp"

namespace fp64sim {

std::strong_ordering term::Constant::operator<=>(const Constant& other) const {
  return std::lexicographical_compare_three_way(
      values.begin(), values.end(), other.values.begin(), other.values.end(),
      [](double a, double b) { return std::bit_cast<std::uint64_t>(a) <=> std::bit_cast<std::uint64_t>(b); });
}

double term::Apply::operator()(double a, double b, double c) const {
  return table ? table->at(op, a) : fold(op, a, b, c);
}

const std::vector<double>* Term::value() const {
  if (const auto* constant = std::get_if<term::Constant>(&node)) return &constant->values;
  if (const auto* param = std::get_if<term::Param>(&node)) return &param->value.values;
  return folded.empty() ? nullptr : &folded;
}

}  // namespace fp64sim
