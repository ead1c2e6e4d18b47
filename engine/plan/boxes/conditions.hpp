// Where a pass's conditions on the position hold. A box is halved until each condition is known in it, or it
// is one cell thick. That takes the pass's own arithmetic, so the spelling of a condition does not matter.
// But one that calls a costly function has been hoisted by now, and is as unknown as a field.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/plan/boxes/range.hpp"

namespace fp64sim {

// What is known in all the cells of a box, by value.
struct BoxFacts {
  Box box;
  std::vector<ValueRange> ranges;
  std::vector<std::optional<bool>> truths;
  std::vector<bool> reads_position{};
};

class PositionConditions {
 public:
  // `fixed` are the last of the pass's uniforms. Both must outlive this.
  PositionConditions(const Pass& pass, std::span<const double> fixed);

  bool empty() const { return conditions_.empty(); }
  int axes_tested(Value value) const { return tested_[value]; }  // a bit for each, by the conditions in it

  // Cuts the box across an axis, wherever a condition changes. One that changes often stays open, as all do
  // once `budget` operations have been evaluated.
  std::vector<BoxFacts> layers(const Box& box, int axis, Index& budget) const;

 private:
  struct Stretch {
    Index end;
    std::optional<bool> truth;
  };

  std::vector<Stretch> stretches(Value condition, const Box& box, int axis, Index& budget) const;
  ValueRange range_on(const Box& box, Value value, std::span<const ValueRange> earlier) const;
  std::optional<double> number_of(const Instruction& instruction) const;

  const Pass& pass_;
  std::span<const double> fixed_;
  std::vector<int> varies_;  // with which axes, and whether with more than the position
  std::vector<int> tested_;
  std::vector<bool> is_followed_;  // the position may tell something of it
  std::vector<Value> conditions_;
};

}  // namespace fp64sim
