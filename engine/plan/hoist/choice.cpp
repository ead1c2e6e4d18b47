#include "engine/plan/hoist/choice.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace fp64sim {
namespace {

constexpr double kCostOfADivision = 16, kCostOfAFunction = 40, kCostOfAnElement = 2;
constexpr double kLeastWorkOnAnAxis = 8;
constexpr double kLeastGain = 12;
constexpr double kFieldsThatDoubleThePrice = 8;  // or two for each of the pass's results
constexpr double kLeastUses = 4;
constexpr double kMemoryForTime = 4;  // a pass may take 4% more memory to take 1% less time
constexpr std::size_t kMostCandidates = 128;

// The grid's cells for each value of an axis array. The host computes one that changes again and again, a
// value at a time.
constexpr double kLeastCellsOfAnIndex = 8, kLeastCellsOfAChangingIndex = 256;

double cost_of(const Instruction& node) {
  if (node.kind != Instruction::Kind::apply) return 1;
  if (node.op == Op::divide || node.op == Op::sqrt) return kCostOfADivision;
  if (node.op == Op::min || node.op == Op::max) return 3;
  const bool is_slow = node.op == Op::philox || node.op == Op::mod || reads_table(node.op);
  return is_slow || is_transcendental(node.op) ? kCostOfAFunction : 1;
}

}  // namespace

HoistingChoice::HoistingChoice(const GraphSurvey& survey, const HoistingRules& rules)
    : survey_(survey),
      graph_(survey.graph),
      rules_(rules),
      places_(survey.of.size()),
      stays_(survey.of.size()),
      work_(survey.of.size()) {
  keep_conditions();
  choose_axis_arrays();
  if (rules.may_use_fields) choose_fields();
}

// A plain test of the position stays in the pass, which can then be split into boxes (engine/plan/boxes).
void HoistingChoice::keep_conditions() {
  std::vector<bool> is_plain(stays_.size());
  for (const Value value : survey_.order) {
    const Instruction& node = graph_.node(value);
    is_plain[value] =
        survey_.of[value].on_position_alone() && cost_of(node) < kCostOfAFunction &&
        std::ranges::all_of(operands_of(node), [&](Value operand) { return is_plain[operand]; });
  }
  for (auto value = survey_.order.rbegin(); value != survey_.order.rend(); ++value) {
    const Instruction& node = graph_.node(*value);
    const Dependences& found = survey_.of[*value];
    const bool steers = node.kind == Instruction::Kind::apply && node.op == Op::where &&
                        !found.on_position_alone() && is_plain[node.operands[0]];
    if (steers) stays_[node.operands[0]] = true;
    for (const Value operand : operands_of(node)) stays_[operand] = stays_[operand] || stays_[*value];
  }
}

void HoistingChoice::choose_axis_arrays() {
  std::vector<double> plain_work(work_.size());  // with nothing hoisted
  for (const Value value : survey_.order) {
    if (!graph_.varies(value)) continue;
    const Instruction& node = graph_.node(value);
    const Dependences& found = survey_.of[value];
    plain_work[value] = work_[value] = cost_of(node);
    for (const Value operand : operands_of(node)) {
      plain_work[value] += plain_work[operand];
      work_[value] += work_[operand];
    }
    if (found.on_fields || found.on_the_stage || stays_[value]) continue;
    if (std::ranges::count(found.on_index, true) + std::ranges::count(found.on_wrapped_index, true) > 1)
      continue;
    double cells = 1;
    for (int axis = 0; axis < 3; ++axis)
      cells *= found.on_position(axis) ? 1 : static_cast<double>(rules_.shape[axis]);
    const bool pays = found.on_scalars
                          ? rules_.may_follow_the_clock && work_[value] >= kCostOfAFunction &&
                                cells * rules_.share_of_grid >= kLeastCellsOfAChangingIndex
                          : plain_work[value] >= kLeastWorkOnAnAxis && cells >= kLeastCellsOfAnIndex;
    if (!pays) continue;
    places_[value] = Place::axis_array;
    work_[value] = kCostOfAnElement;
  }
}

// The middle of its loads, so that the field is read no further away than they were. A wrapped index at a
// shift differs from that of the neighbour, at the faces.
Index3 HoistingChoice::offset_of(Value value) const {
  const Dependences& found = survey_.of[value];
  Index3 offset{};
  for (int axis = 0; axis < 3; ++axis) {
    const Index lowest = found.lowest_offset[axis], highest = found.highest_offset[axis];
    const Index middle = found.on_fields ? lowest + (highest - lowest) / 2 : found.placed.shift[axis];
    if (!found.on_wrapped_index[axis] && std::abs(middle) <= survey_.reach[axis]) offset[axis] = middle;
  }
  return offset;
}

PlacedForm HoistingChoice::field_of(Value value) const {
  const PlacedForm& placed = survey_.of[value].placed;
  return {placed.form, placed.shift - offset_of(value)};
}

std::vector<Value> HoistingChoice::needed_for(const std::vector<Value>& roots) const {
  std::vector<bool> is_needed(places_.size());
  for (const Value root : roots) is_needed[root] = true;
  std::vector<Value> needed;
  for (auto value = survey_.order.rbegin(); value != survey_.order.rend(); ++value) {
    if (!is_needed[*value] || !graph_.varies(*value)) continue;
    needed.push_back(*value);
    if (places_[*value] != Place::pass) continue;
    for (const Value operand : operands_of(graph_.node(*value))) is_needed[operand] = true;
  }
  return needed;
}

double HoistingChoice::arithmetic_of(const std::vector<Value>& needed) const {
  double sum = 0;
  for (const Value value : needed) {
    if (places_[value] == Place::pass) sum += cost_of(graph_.node(value));
    if (places_[value] == Place::axis_array) sum += kCostOfAnElement;
  }
  return sum;
}

HoistingChoice::Cost HoistingChoice::cost() const {
  const std::vector<Value> needed = needed_for(survey_.roots);
  std::set<std::pair<int, int>> channels;
  std::set<PlacedForm> fields;
  for (const Value value : needed) {
    const Instruction& node = graph_.node(value);
    if (node.kind == Instruction::Kind::load) channels.emplace(node.access.buffer, node.access.channel);
    if (places_[value] == Place::field) fields.insert(field_of(value));
  }
  return {arithmetic_of(needed), static_cast<double>(channels.size() + fields.size() + survey_.roots.size())};
}

// A cheap value with one use is never better than the one that uses it, if that can be hoisted too.
HoistingChoice::Candidates HoistingChoice::find_candidates() const {
  const auto level_of = [&](Value value) {
    return survey_.of[value].on_the_stage ? rules_.nest.innermost_level() : survey_.of[value].level;
  };
  std::vector<int> uses(places_.size());
  for (const Value root : survey_.roots) uses[root] += 2;
  Candidates candidates;
  std::set<std::pair<double, PlacedForm>> by_work;
  for (const Value value : needed_for(survey_.roots)) {
    if (places_[value] != Place::pass) continue;
    const Instruction& node = graph_.node(value);
    for (const Value operand : operands_of(node))
      uses[operand] += level_of(operand) < level_of(value) ? 2 : 1;
    if (node.kind != Instruction::Kind::apply || stays_[value] ||
        level_of(value) == rules_.nest.innermost_level())
      continue;
    const PlacedForm field = field_of(value);
    candidates[field].push_back(value);
    const bool is_repeated = rules_.nest.uses(level_of(value)) >= kLeastUses;
    const bool stands_out =
        uses[value] > 1 || cost_of(node) >= kCostOfADivision || candidates[field].size() > 1;
    if (rules_.fields.contains(field) || (is_repeated && stands_out)) by_work.emplace(-work_[value], field);
  }
  Candidates best;
  for (const auto& entry : by_work) {
    if (best.size() < kMostCandidates) best.insert(*candidates.find(entry.second));
  }
  return best;
}

void HoistingChoice::put(const std::vector<Value>& values, Place place) {
  for (const Value value : values) places_[value] = place;
}

void HoistingChoice::choose_fields() {
  Candidates candidates = find_candidates();
  if (candidates.empty()) return;
  for (const auto& entry : candidates) put(entry.second, Place::field);
  const Cost least = cost();
  for (const auto& entry : candidates) put(entry.second, Place::pass);
  const double price_of_memory = std::max(kLeastGain, least.total() / least.arrays / kMemoryForTime) /
                                 (rules_.share_of_grid * rules_.nest.weight());

  const double doubling = std::max(kFieldsThatDoubleThePrice, 2 * static_cast<double>(survey_.roots.size()));
  // Each field costs more than the last, since together they drive the others out of the caches.
  for (auto taken = static_cast<double>(rules_.fields.size()); !candidates.empty();) {
    const Cost before = cost();
    if (2 * before.arithmetic < kCostOfAnArray * before.arrays)
      return;  // it is done while the memory is awaited
    auto best = candidates.end();
    double most = 0;
    for (auto each = candidates.begin(); each != candidates.end(); ++each) {
      put(each->second, Place::field);
      double gain = before.total() - cost().total();
      put(each->second, Place::pass);
      if (!rules_.fields.contains(each->first)) {
        const double uses = rules_.nest.uses(survey_.of[each->second.front()].level) * rules_.share_of_grid;
        const double filling = gain / static_cast<double>(each->second.size()) + 2 * kCostOfAnArray;
        gain -= price_of_memory * (1 + taken / doubling) + std::max(filling, 0.0) / uses;
      }
      if (gain <= most) continue;
      most = gain;
      best = each;
    }
    if (best == candidates.end()) return;
    put(best->second, Place::field);
    if (!rules_.fields.contains(best->first)) ++taken;
    candidates.erase(best);
  }
}

}  // namespace fp64sim
