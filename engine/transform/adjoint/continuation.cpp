#include "engine/transform/adjoint/continuation.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>

#include "engine/analysis/period_jump.hpp"
#include "engine/analysis/varied_params.hpp"
#include "engine/ir/weights.hpp"

namespace fp64sim {
namespace {

bool is_same_formula(const Term& a, const Term& b, std::set<std::pair<const Term*, const Term*>>& seen) {
  if (a.value() != nullptr && b.value() != nullptr && !is_varied(a) && !is_varied(b))
    return *a.value() == *b.value();
  if (!seen.emplace(&a, &b).second) return true;
  return a.node == b.node && std::ranges::equal(a.operands, b.operands, [&](const auto& x, const auto& y) {
           return is_same_formula(*x, *y, seen);
         });
}

bool has_known_value(const Term& term, Obedience obedience) {
  return term.value() != nullptr && (obedience != Obedience::for_any_inputs || !is_varied(term));
}

bool is_all_zero(const Term& term, Obedience obedience) {
  return has_known_value(term, obedience) && std::ranges::count(*term.value(), 0.0) == term.channels;
}

bool lacks_wall_value(const Face& face, Obedience obedience) {
  return !face.value || is_all_zero(*face.value, obedience);
}

Rule rule_within(const Face& face, Index depth) {
  return face.rule == Rule::nearest && depth == 1 ? Rule::reflect : face.rule;
}

// The rule that a term obeys: `none` if there is none, and nothing if it does not vary along the axis.
using Continuation = std::optional<Rule>;

bool only_copies(Rule rule) {
  return rule == Rule::reflect || rule == Rule::mirror || rule == Rule::nearest || rule == Rule::periodic;
}

class ContinuationFinder {
 public:
  ContinuationFinder(const Problem& problem, int axis, int side, Obedience obedience)
      : problem_(problem), axis_(axis), side_(side), obedience_(obedience) {}

  Continuation find(const Term& whole, Index depth, bool trusts_positions) {
    is_local_ = true;
    for_each_read(problem_, whole, [&](const Term&, const term::FieldRead&, const Offsets& offsets) {
      is_local_ &= offsets.reach() == Index3{};
    });
    depth_ = is_local_ ? depth : 0;
    trusts_positions_ = trusts_positions;
    for (const Term* part : parts_of(whole)) known_[part] = by_kind(*part);
    return known_.at(&whole);
  }

 private:
  Continuation by_kind(const Term& term) const {
    if (term.is<term::Reduction>()) return std::nullopt;
    if (term.is<term::Random>()) return Rule::none;
    const auto* centre = std::get_if<term::Coordinate>(&term.node);
    const auto* index = std::get_if<term::CellIndex>(&term.node);
    if ((centre != nullptr && centre->axis == axis_) || (index != nullptr && index->axis == axis_))
      return trusts_positions_ ? Rule::periodic : Rule::none;
    if (const auto* read = std::get_if<term::FieldRead>(&term.node)) return of_read(*read);
    if (const auto* shifted = std::get_if<term::Shifted>(&term.node))
      return moved(operand(term, 0), shifted->shift[axis_] != 0, 0);
    if (const auto* kernel = std::get_if<term::Convolved>(&term.node))
      return through(operand(term, 0), kernel->stencil);

    std::set<Continuation> rules;
    for (const TermPtr& each : term.operands) rules.insert(known_.at(each.get()));
    const bool has_uniform_part = rules.erase(std::nullopt) > 0;
    if (rules.empty()) return std::nullopt;
    const Rule common = rules.size() == 1 ? rules.begin()->value() : Rule::none;
    if (only_copies(common)) return common;
    const auto* apply = std::get_if<term::Apply>(&term.node);
    if (apply == nullptr) return has_uniform_part ? Rule::none : common;
    if (vanishes(term, apply->op)) return Rule::zero;
    return is_odd(term, apply->op) ? Rule::dirichlet : Rule::none;
  }

  Continuation operand(const Term& term, std::size_t which) const {
    return known_.at(term.operands[which].get());
  }

  Continuation of_read(const term::FieldRead& read) const {
    const Walls& faces = problem_.fields[read.field].faces;
    const Face& face = faces[axis_][side_];
    if (face.rule == Rule::periodic) return Rule::periodic;
    if (!lacks_wall_value(face, obedience_) || face.rule == Rule::robin) return Rule::none;
    // The values on other walls reach this one's ghosts at the edges.
    for (const auto& [low, high] : faces) {
      const bool is_plain = lacks_wall_value(low, obedience_) && lacks_wall_value(high, obedience_) &&
                            !low.transfer && !high.transfer;
      if (!is_local_ && !is_plain) return Rule::none;
    }
    const bool is_shifted = Offsets::of(read.reads).reach()[axis_] > 0;
    const Continuation rule = moved(rule_within(linear_part_of(face), depth_), is_shifted, 0);
    return read.stencil ? through(rule, *read.stencil) : rule;
  }

  Continuation through(const Continuation& rule, int kernel) const {
    const Stencil& stencil = problem_.stencils[kernel];
    const bool may_lose_parity =
        obedience_ == Obedience::for_any_inputs && stencil.varies != Stencil::Varies::no;
    return moved(rule, reach(stencil)[axis_] > 0, may_lose_parity ? 0 : parity(stencil, axis_));
  }

  // `reflect` makes a term even about the wall, and `dirichlet` odd.
  static Continuation moved(const Continuation& rule, bool reads_neighbours, int parity) {
    if (!reads_neighbours || !rule || rule == Rule::periodic) return rule;
    if (parity == 0 || (rule != Rule::reflect && rule != Rule::dirichlet)) return Rule::none;
    return (rule == Rule::reflect) == (parity > 0) ? Rule::reflect : Rule::dirichlet;
  }

  bool vanishes(const Term& term, Op op) const {
    const auto is_zero = [&](std::size_t which) {
      return operand(term, which) == Rule::zero || is_all_zero(*term.operands[which], obedience_);
    };
    const auto is_harmless = [&](std::size_t which) {
      return obedience_ == Obedience::if_finite || !operand(term, which);
    };
    if ((op == Op::multiply || op == Op::divide) && is_zero(0) && is_harmless(1)) return true;
    if (op == Op::multiply && is_zero(1) && is_harmless(0)) return true;
    if (op == Op::where && is_harmless(0) && is_zero(1) && is_zero(2)) return true;
    std::array<double, 3> values{};
    for (std::size_t which = 0; which < term.operands.size(); ++which) {
      if (is_zero(which)) continue;
      const std::optional<double> number = algebra::Expression(term.operands[which]).number();
      if (!number || !has_known_value(*term.operands[which], obedience_)) return false;
      values[which] = *number;
    }
    return fold(op, values[0], values[1], values[2]) == 0;
  }

  bool is_odd(const Term& term, Op op) const {
    const auto odd = [&](std::size_t which) { return operand(term, which) == Rule::dirichlet; };
    const auto even = [&](std::size_t which) {
      return operand(term, which).value_or(Rule::reflect) == Rule::reflect;
    };
    if (op == Op::add || op == Op::subtract) return odd(0) && odd(1);
    if (op == Op::multiply || op == Op::divide) return (odd(0) && even(1)) || (even(0) && odd(1));
    return op == Op::negate && odd(0);
  }

  const Problem& problem_;
  int axis_;
  int side_;
  Obedience obedience_;
  Index depth_ = 0;        // to which the fields' ghosts are read; 0 if that is not known
  bool is_local_ = false;  // the term reads no neighbours
  bool trusts_positions_ = false;
  std::unordered_map<const Term*, Continuation> known_;
};

}  // namespace

Face face_of_read(const Problem& problem, const term::FieldRead& read, int axis, int side) {
  Face face = problem.fields[read.field].faces[axis][side];
  if (!face.transfer || face.transfer->channels == 1) return face;
  std::vector<int> channels;
  channels.reserve(read.reads.size());
  for (const term::ChannelRead& each : read.reads) channels.push_back(each.channel);
  const auto count = static_cast<int>(channels.size());
  face.transfer = algebra::make_term(term::Picked{std::move(channels)}, {face.transfer}, count);
  return face;
}

bool give_same_ghosts(const Face& a, const Face& b, Index depth) {
  std::set<std::pair<const Term*, const Term*>> seen;
  return rule_within(a, depth) == rule_within(b, depth) &&
         (a.rule != Rule::robin || is_same_formula(*a.transfer, *b.transfer, seen));
}

bool obeys(const Problem& problem, const Term& term, int axis, int side, const Face& rule, Index depth,
           Obedience obedience) {
  if (const auto* read = std::get_if<term::FieldRead>(&term.node);
      read != nullptr && !read->stencil && Offsets::of(read->reads).reach() == Index3{}) {
    const Face face = face_of_read(problem, *read, axis, side);
    return lacks_wall_value(face, obedience) && give_same_ghosts(linear_part_of(face), rule, depth);
  }
  const Index outwards = side == 0 ? -depth : depth;
  const bool repeats = rule.rule == Rule::periodic &&
                       (obedience != Obedience::for_any_inputs || !is_varied(term)) &&
                       periodicity_of(problem, term, axis, {outwards, problem.grid.shape[axis] + outwards}) ==
                           Periodicity::periodic;
  const Continuation found = ContinuationFinder(problem, axis, side, obedience).find(term, depth, repeats);
  if (!found) return only_copies(rule.rule) || is_all_zero(term, obedience);
  return found == rule_within(rule, depth) || found == rule.rule;
}

}  // namespace fp64sim
