// One channel of a term at another cell, with the shift and the channel moved down to its leaves:
//   (k * u)[x+1, 2]   becomes   k[x+1] * u[x+1, 2]
// So equal values are one term, however they were written.
#pragma once

#include <functional>
#include <map>
#include <tuple>
#include <utility>

#include "engine/ir/algebra.hpp"

namespace fp64sim::gradient {

class CellValues {
 public:
  // `prepared` rewrites a leaf.
  explicit CellValues(std::function<TermPtr(const TermPtr&)> prepared) : prepared_(std::move(prepared)) {}

  TermPtr at(const TermPtr& term, const Index3& shift, int channel = 0);

 private:
  TermPtr by_kind(const TermPtr& term, const Index3& shift, int channel);

  std::function<TermPtr(const TermPtr&)> prepared_;
  std::map<std::tuple<TermPtr, Index3, int>, TermPtr> known_;
};

// As the plan has it, a 0 in a list of numbers makes its product 0, whatever the other factor is.
bool is_zero_weight(const Term& product, int operand, int channel);

}  // namespace fp64sim::gradient
