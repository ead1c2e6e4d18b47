// Terms multiplied out into sums of products, in which like products cancel with no rounding:
//   (1 + dt * (a + b)) - dt * a - dt * b   is exactly   1
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

class Polynomials {
 public:
  // Of one channel. If nothing cancels, the result is the sum itself.
  algebra::Expression simplified(const algebra::Expression& sum);

 private:
  struct Coefficient {
    double value = 0;
    double size = 0;  // had all that was added to it been positive
  };
  struct Polynomial {
    std::map<std::vector<int>, Coefficient> products;  // by their factors, in order
    bool has_cancelled = false;

    void add(const std::vector<int>& factors, Coefficient coefficient);
  };

  const Polynomial& expanded(const TermPtr& term);
  Polynomial by_kind(const TermPtr& term);
  Polynomial factor(const TermPtr& term);

  std::vector<TermPtr> factors_;
  std::unordered_map<TermPtr, Polynomial> known_;
};

}  // namespace fp64sim
