#include "engine/transform/solve/polynomials.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "engine/transform/solve/writing.hpp"

namespace fp64sim {
namespace {

using namespace writing;

constexpr std::size_t kMostProducts = 64, kMostFactors = 16;

}  // namespace

// The weights of a kernel add up to 0 only to rounding.
void Polynomials::Polynomial::add(const std::vector<int>& factors, Coefficient coefficient) {
  Coefficient& sum = products[factors];
  sum = {sum.value + coefficient.value, sum.size + coefficient.size};
  if (!(std::abs(sum.value) <= 32 * kEpsilon * sum.size && std::isfinite(sum.size))) return;
  has_cancelled |= sum.size > 0;
  products.erase(factors);
}

Expression Polynomials::simplified(const Expression& sum) {
  const Polynomial& polynomial = expanded(sum.term);
  if (polynomial.products.empty()) return 0;
  if (!polynomial.has_cancelled) return sum;
  Expression result = 0;
  for (const auto& [factors, coefficient] : polynomial.products) {
    Expression product = coefficient.value;
    for (const int each : factors) product = product * factors_[each];
    result = result.number() == 0.0 ? product : result + product;
  }
  return result;
}

const Polynomials::Polynomial& Polynomials::expanded(const TermPtr& term) {
  if (const auto known = known_.find(term); known != known_.end()) return known->second;
  Polynomial result = by_kind(term);
  return known_[term] = std::move(result);
}

Polynomials::Polynomial Polynomials::factor(const TermPtr& term) {
  factors_.push_back(term);
  return {{{{static_cast<int>(factors_.size()) - 1}, {1, 1}}}};
}

Polynomials::Polynomial Polynomials::by_kind(const TermPtr& term) {
  Polynomial result;
  if (const auto* constant = std::get_if<term::Constant>(&term->node)) {
    result.add({}, {constant->values[0], std::abs(constant->values[0])});
    return result;
  }
  const auto* apply = std::get_if<term::Apply>(&term->node);
  if (apply == nullptr) return factor(term);
  const std::vector<TermPtr>& operands = term->operands;
  if (apply->op == Op::add || apply->op == Op::subtract || apply->op == Op::negate) {
    for (std::size_t which = 0; which < operands.size(); ++which) {
      const double sign = apply->op != Op::add && which + 1 == operands.size() ? -1 : 1;
      const Polynomial& part = expanded(operands[which]);
      result.has_cancelled |= part.has_cancelled;
      for (const auto& [factors, each] : part.products) result.add(factors, {sign * each.value, each.size});
    }
    return result;
  }
  const bool is_quotient = apply->op == Op::divide && Expression(operands[0]).number() != 1.0;
  if (apply->op != Op::multiply && !is_quotient) return factor(term);
  const Polynomial& left = expanded(operands[0]);
  const Polynomial& right = expanded(is_quotient ? (1 / Expression(operands[1])).term : operands[1]);
  if (left.products.size() * right.products.size() > kMostProducts) return factor(term);
  result.has_cancelled = left.has_cancelled || right.has_cancelled;
  for (const auto& [first, a] : left.products) {
    for (const auto& [second, b] : right.products) {
      std::vector<int> factors;
      std::ranges::merge(first, second, std::back_inserter(factors));
      if (factors.size() > kMostFactors) return factor(term);
      result.add(factors, {a.value * b.value, a.size * b.size});
    }
  }
  return result;
}

}  // namespace fp64sim
