#include "engine/plan/boxes/conditions.hpp"

#include <algorithm>
#include <bit>
#include <set>

namespace fp64sim {
namespace {

constexpr int kOtherwise = 8;              // beside a bit for each axis
constexpr std::size_t kMostStretches = 9;  // of one condition along an axis

}  // namespace

PositionConditions::PositionConditions(const Pass& pass, std::span<const double> fixed)
    : pass_(pass), fixed_(fixed), tested_(pass.code.size()) {
  std::set<Value> found;
  const auto has_position = [&](Value value) {
    return is_followed_[value] && varies_[value] % kOtherwise != 0;
  };
  for (Value value = 0; value < std::ssize(pass.code); ++value) {
    const Instruction& each = pass.code[value];
    const bool is_arithmetic = each.kind == Instruction::Kind::apply && needs_only_operands(each.op);
    int varies = is_arithmetic || number_of(each) ? 0 : kOtherwise;
    if (each.kind == Instruction::Kind::wrapped_index) varies = 1 << each.index;
    for (const Value operand : operands_of(each)) varies |= varies_[operand];
    varies_.push_back(varies);
    // One operand can decide these, as in `t < 1 and x < 2`.
    const bool is_logic = is_arithmetic && (each.op == Op::logical_and || each.op == Op::logical_or ||
                                            each.op == Op::logical_not || each.op == Op::multiply);
    is_followed_.push_back(varies < kOtherwise ||
                           (is_logic && std::ranges::any_of(operands_of(each), has_position)));
    if (is_arithmetic && (gives_truth(each.op) || each.op == Op::where)) {
      const Value condition = each.op == Op::where ? each.operands[0] : value;
      if (has_position(condition)) {
        found.insert(condition);
        tested_[value] = varies_[condition] % kOtherwise;
      }
    }
    for (const Value operand : operands_of(each)) tested_[value] |= tested_[operand];
  }
  conditions_.assign(found.begin(), found.end());
}

std::optional<double> PositionConditions::number_of(const Instruction& instruction) const {
  if (instruction.kind == Instruction::Kind::constant) return std::bit_cast<double>(instruction.bits);
  const Index place = instruction.index - (pass_.uniforms - std::ssize(fixed_));
  if (instruction.kind != Instruction::Kind::uniform || place < 0) return std::nullopt;
  return fixed_[place];
}

ValueRange PositionConditions::range_on(const Box& box, Value value,
                                        std::span<const ValueRange> earlier) const {
  const Instruction& each = pass_.code[value];
  if (const std::optional<double> number = number_of(each)) return {*number, *number};
  if (each.kind == Instruction::Kind::wrapped_index)
    return {static_cast<double>(box.lo[each.index]), static_cast<double>(box.hi[each.index] - 1)};
  if (each.kind != Instruction::Kind::apply) return {};
  std::array<ValueRange, 3> operands;
  std::ranges::transform(operands_of(each), operands.begin(),
                         [&](Value operand) { return earlier[operand]; });
  return range_of(each, operands);
}

std::vector<PositionConditions::Stretch> PositionConditions::stretches(Value condition, const Box& box,
                                                                       int axis, Index& budget) const {
  std::vector<ValueRange> ranges(condition + 1);
  std::vector<bool> is_needed(condition + 1);
  is_needed[condition] = true;
  for (Value value = condition; value >= 0; --value) {
    for (const Value operand : operands_of(pass_.code[value]))
      is_needed[operand] = is_needed[operand] || (is_needed[value] && is_followed_[value]);
  }
  std::vector<Value> changing;
  for (Value value = 0; value <= condition; ++value) {
    if (!is_needed[value]) continue;
    ranges[value] = range_on(box, value, ranges);
    if ((varies_[value] >> axis) % 2 == 1) changing.push_back(value);
  }

  std::vector<Stretch> all;
  for (std::vector<Box> pending{box}; !pending.empty();) {
    if (all.size() > kMostStretches || (budget -= std::ssize(changing)) < 0) return {{box.hi[axis], {}}};
    const Box part = pending.back();
    pending.pop_back();
    for (const Value value : changing) ranges[value] = range_on(part, value, ranges);
    const std::optional<bool> truth = ranges[condition].truth();
    const Index lo = part.lo[axis], hi = part.hi[axis], middle = lo + (hi - lo) / 2;
    if (!truth && middle > lo) {
      pending.insert(pending.end(), {part.with_range(axis, middle, hi), part.with_range(axis, lo, middle)});
    } else if (!all.empty() && all.back().truth == truth) {
      all.back().end = hi;
    } else {
      all.push_back({hi, truth});
    }
  }
  return all;
}

std::vector<BoxFacts> PositionConditions::layers(const Box& box, int axis, Index& budget) const {
  std::vector<std::pair<Value, std::vector<Stretch>>> along;
  std::set<Index> ends{box.hi[axis]};
  for (const Value condition : conditions_) {
    if ((varies_[condition] >> axis) % 2 == 0) continue;
    along.emplace_back(condition, stretches(condition, box, axis, budget));
    for (const Stretch& stretch : along.back().second) ends.insert(stretch.end);
  }

  std::vector<BoxFacts> all;
  for (const Index end : ends) {
    BoxFacts facts{box.with_range(axis, all.empty() ? box.lo[axis] : all.back().box.hi[axis], end),
                   {},
                   std::vector<std::optional<bool>>(pass_.code.size())};
    for (const auto& [condition, known] : along)
      facts.truths[condition] = std::ranges::lower_bound(known, end, {}, &Stretch::end)->truth;
    for (Value value = 0; value < std::ssize(pass_.code); ++value) {
      std::optional<bool>& truth = facts.truths[value];
      const bool is_settled = truth && gives_truth(pass_.code[value].op);
      facts.ranges.push_back(is_settled ? ValueRange::of_truth(truth)
                                        : range_on(facts.box, value, facts.ranges));
      if (!truth) truth = facts.ranges.back().truth();
      facts.reads_position.push_back(varies_[value] % kOtherwise != 0);
    }
    budget -= std::ssize(pass_.code);
    all.push_back(std::move(facts));
  }
  return all;
}

}  // namespace fp64sim
