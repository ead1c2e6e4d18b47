// Walks over terms. Each visits a shared term once, so it takes time in proportion to the distinct terms.
#pragma once

#include <algorithm>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "engine/ir/term_builder.hpp"

namespace fp64sim {

// The distinct parts of these terms, each after its operands, from left to right.
std::vector<const Term*> parts_of(std::span<const Term* const> terms);
inline std::vector<const Term*> parts_of(const Term& term) { return parts_of(std::vector{&term}); }

template <class Test>
bool any_part(const Term& term, const Test& test) {
  return std::ranges::any_of(parts_of(term), [&](const Term* part) { return test(*part); });
}

// Replaces parts of terms, from the top down. What several terms shared, their results share.
class TermRewriter {
 public:
  using Replacement = std::function<TermPtr(const TermPtr& part)>;  // null to go on to its operands

  explicit TermRewriter(Replacement replacement) : replacement_(std::move(replacement)) {}
  TermPtr rewrite(const TermPtr& term, TermBuilder& builder);

 private:
  Replacement replacement_;
  std::unordered_map<TermPtr, TermPtr> done_;
};

}  // namespace fp64sim
