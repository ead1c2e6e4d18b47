// Fields in which the shares of a value that no step changes add up, while the steps are taken back. It is
// taken back once, afterwards. That saves an exact sum in each step for a param, which would end the sweep,
// and the chain rule through a costly coefficient, such as a face's harmonic mean.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim::gradient {

class Gatherers {
 public:
  using Changes = std::function<bool(const Term& leaf)>;

  explicit Gatherers(Problem& problem) : problem_(problem) {}

  void open(Changes changes) { changes_ = std::move(changes); }
  void close() { changes_ = nullptr; }

  // Whether one is open for this term, and would pay.
  bool serves(const Term& term) const;
  // For one channel of such a term. None if there are too many.
  std::optional<int> field_for(const TermPtr& term);

  const std::vector<std::pair<TermPtr, int>>& all() const { return fields_; }

 private:
  bool is_constant(const Term& term) const;

  Problem& problem_;
  Changes changes_;
  std::vector<std::pair<TermPtr, int>> fields_;
};

}  // namespace fp64sim::gradient
