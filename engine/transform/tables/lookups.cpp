#include "engine/transform/tables/lookups.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "engine/ir/at_cell.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::tables {
namespace {

using algebra::applied;
using algebra::where;
using calculus::shifted;
using calculus::step_along;

constexpr std::size_t kMostTapsToFollow = 32, kMostShiftedLookups = 1024;

void add_all(Lookups& all, const Lookups& more) { all.insert(all.end(), more.begin(), more.end()); }

Lookups merged(const Lookups& all) {
  Lookups distinct;
  std::map<std::tuple<const LookupTable*, TermPtr, bool>, std::size_t> places;
  for (const Lookup& each : all) {
    if (each.counts.number() == 0.0) continue;
    const auto [place, is_new] =
        places.try_emplace({each.table, each.argument.term, each.is_covered}, distinct.size());
    if (is_new) distinct.push_back(each);
    Expression& counts = distinct[place->second].counts;
    if (counts.number() || counts.term == each.counts.term) continue;
    counts = each.counts.number() ? each.counts : writing::either(counts, each.counts);
  }
  return distinct;
}

Lookups only_if(const Expression& condition, Lookups all) {
  for (Lookup& each : all) {
    each.counts = both_hold(condition, each.counts);
    each.is_covered &= calculus::is_uniform(*condition.term);
  }
  return all;
}

Lookup moved_by(Lookup lookup, const Index3& shift) {
  lookup.argument = shifted(lookup.argument, shift);
  lookup.counts = shifted(lookup.counts, shift);
  lookup.wall.reset();
  return lookup;
}

// Of a wide kernel, the centre and the furthest tap in each direction. Together they reach every ghost but
// some on the edges.
std::set<Index3> offsets_to_follow(const Stencil& stencil) {
  if (stencil.adjoint_of) return {Index3{}};
  std::set<Index3> offsets;
  if (stencil.lists.empty() && !stencil.mixes_channels && product(stencil.shape) <= 4096) {
    for (Index number = 0; number < product(stencil.shape); ++number) {
      const Index3 tap = cell_at(number, stencil.shape);
      if (stencil.weight(tap) != 0) offsets.insert(stencil.offset(tap));
    }
    if (offsets.size() <= kMostTapsToFollow) return offsets;
  }
  offsets = {Index3{}};
  for (int axis = 0; axis < 3; ++axis) {
    for (const Index3& corner : {Index3{}, stencil.shape - Index3{1, 1, 1}})
      offsets.insert(step_along(axis, stencil.offset(corner)[axis]));
  }
  return offsets;
}

bool is_condition(const Term& term) {
  const auto* apply = std::get_if<term::Apply>(&term.node);
  return apply != nullptr &&
         (apply->op == Op::logical_not || (apply->op >= Op::less && apply->op <= Op::logical_or));
}

// The mean of the cell and the ghost, in place of each field that `is_taken` chooses.
template <class Choice>
Expression with_wall_values(const Expression& value, int axis, int side, const Choice& is_taken) {
  return algebra::replaced(value.term, [&](const TermPtr& part) -> TermPtr {
    if (part->is<term::Reduction>()) return part;
    const auto* read = std::get_if<term::FieldRead>(&part->node);
    if (read == nullptr || !is_taken(read->field)) return nullptr;
    return (0.5 * (Expression(part) + shifted(part, step_along(axis, 2 * side - 1)))).term;
  });
}

Expression is_beside_wall(const Grid& grid, int axis, int side) {
  return algebra::has_index(axis, static_cast<double>(side * (grid.shape[axis] - 1)));
}

}  // namespace

Expression both_hold(const Expression& a, const Expression& b) {
  if (a.number()) return a.number() != 0.0 ? b : 0.0;
  if (b.number()) return b.number() != 0.0 ? a : 0.0;
  return writing::both(a, b);
}

// NaN has left no table. The check for NaN says more about it.
Expression if_below(const Lookup& lookup) {
  const double end = lookup.table->first();
  return where(both_hold(lookup.counts, lookup.argument < end), lookup.argument, end);
}

Expression if_above(const Lookup& lookup) {
  const double end = lookup.table->last();
  return where(both_hold(lookup.counts, end < lookup.argument), lookup.argument, end);
}

Lookups LookupFinder::in(const std::vector<TermPtr>& terms) {
  Lookups all;
  for (const TermPtr& term : terms) {
    if (term) add_all(all, of_all_channels(term));
  }
  std::erase_if(all, [](const Lookup& each) { return each.is_covered; });
  return merged(all);
}

Lookups LookupFinder::on_wall(int field, int axis, int side) {
  const Grid& grid = problem_.grid;
  const Face& face = problem_.fields[field].faces[axis][side];
  const double beyond = face.rule == Rule::constant ? 1 : 0.5;
  CellIndices cell = own_cell_indices();
  cell[axis] = side == 0 ? -beyond : static_cast<double>(grid.shape[axis] - 1) + beyond;
  const auto has_wall_value = [&](int read) {
    return (read == field || materials_.changes(read)) && problem_.fields[read].faces[axis][side].value;
  };
  Lookups all = in({face.value, face.transfer});
  for (Lookup& each : all) {
    for (Expression* term : {&each.argument, &each.counts})
      *term = with_wall_values(at_cell(grid, term->term, cell), axis, side, has_wall_value);
    if (!calculus::is_uniform(*each.argument.term) || !calculus::is_uniform(*each.counts.term))
      each.counts = both_hold(is_beside_wall(grid, axis, side), each.counts);
  }
  return all;
}

bool LookupFinder::has_any(const TermPtr& term) {
  if (term->operands.empty()) return false;
  if (const auto known = has_any_.find(term); known != has_any_.end()) return known->second;
  const auto* apply = std::get_if<term::Apply>(&term->node);
  const bool found =
      (apply != nullptr && apply->table && apply->table->outside() == LookupTable::Outside::error) ||
      std::ranges::any_of(term->operands, [&](const TermPtr& each) { return has_any(each); });
  return has_any_[term] = found;
}

const Lookups& LookupFinder::of(const TermPtr& term, int channel) {
  static const Lookups none;
  if (!has_any(term)) return none;
  const auto* kernel = std::get_if<term::Convolved>(&term->node);
  const bool mixes = term->is<term::Differential, term::Random>() ||
                     (kernel != nullptr && problem_.stencils[kernel->stencil].mixes_channels);
  const std::pair key(term, term->channels == 1 || mixes ? 0 : channel);
  if (const auto known = known_.find(key); known != known_.end()) return known->second;
  Lookups found = merged(by_kind(term, key.second));
  return known_[key] = std::move(found);
}

Lookups LookupFinder::of_all_channels(const TermPtr& term) {
  Lookups all;
  for (int channel = 0; channel < term->channels; ++channel) add_all(all, of(term, channel));
  return merged(all);
}

Lookups LookupFinder::by_kind(const TermPtr& term, int channel) {
  if (term->is<term::Apply>()) return of_operation(term, channel);
  if (term->is<term::Stack>()) return of(term->operands[channel], 0);
  const TermPtr& operand = term->operands[0];
  if (const auto* picked = std::get_if<term::Picked>(&term->node))
    return of(operand, picked->channels[channel]);
  if (const auto* kernel = std::get_if<term::Convolved>(&term->node)) {
    const Stencil& stencil = problem_.stencils[kernel->stencil];
    return through(stencil, stencil.mixes_channels ? of_all_channels(operand) : of(operand, channel));
  }
  Lookups all;
  if (const auto* moved = std::get_if<term::Shifted>(&term->node)) {
    for (const Lookup& each : of(operand, channel)) all.push_back(moved_by(each, moved->shift));
    return all;
  }
  if (term->is<term::Reduction>()) {
    for (const Lookup& each : in({operand})) {
      all.push_back({each.table, each.where, writing::least(if_below(each))});
      all.push_back({each.table, each.where, writing::greatest(if_above(each))});
    }
    return all;
  }
  all = of_all_channels(operand);
  if (!term->is<term::Differential>()) return all;
  for (const Lookup& own : in({operand})) {
    for (int axis = 0; axis < 3 && !own.wall; ++axis) {
      for (int side = 0; side < 2 && problem_.grid.shape[axis] > 1; ++side) add_faces(own, axis, side, all);
    }
  }
  return all;
}

Lookups LookupFinder::of_operation(const TermPtr& term, int channel) {
  const auto& apply = std::get<term::Apply>(term->node);
  const std::vector<TermPtr>& operands = term->operands;
  const auto own = [&](std::size_t which) { return calculus::channel(operands[which], channel); };
  const auto counts = [&](std::size_t which) -> Expression {
    if (apply.op == Op::where && which > 0) return which == 1 ? own(0) : writing::opposite(own(0));
    if (apply.op == Op::logical_and && which == 1) return own(0);
    if (apply.op == Op::logical_or && which == 1) return writing::opposite(own(0));
    const bool is_masked =
        apply.op == Op::multiply && is_condition(*operands[1 - which]) && !has_any(operands[1 - which]);
    return is_masked ? own(1 - which) : 1.0;
  };
  Lookups all;
  for (std::size_t which = 0; which < operands.size(); ++which) {
    if (has_any(operands[which])) add_all(all, only_if(counts(which), of(operands[which], channel)));
  }
  if (apply.table && apply.table->outside() == LookupTable::Outside::error)
    all.push_back({apply.table.get(), term->where, own(0)});
  return all;
}

Lookups LookupFinder::through(const Stencil& stencil, const Lookups& inside) const {
  const std::set<Index3> offsets = offsets_to_follow(stencil);
  if (inside.size() * offsets.size() > kMostShiftedLookups) return inside;
  Lookups all;
  for (const Index3& offset : offsets) {
    for (const Lookup& each : inside) all.push_back(moved_by(each, offset));
  }
  return all;
}

// What a face adds to the cell's own lookup: its neighbour's or, on a wall, that of the wall's values.
// A material keeps its cell's value on a wall. One that closes the wall may leave no
// finite value there.
void LookupFinder::add_faces(const Lookup& own, int axis, int side, Lookups& all) const {
  const std::vector<const Term*> terms{own.argument.term.get(), own.counts.term.get()};
  std::set<Rule> rules, changing_rules;
  bool can_move = true, reads_fields = false;
  for (const Term* part : parts_of(terms)) {
    can_move &= !part->is<term::Coordinate, term::CellIndex, term::Random>();
    const auto* read = std::get_if<term::FieldRead>(&part->node);
    if (read == nullptr) continue;
    const auto& sides = problem_.fields[read->field].faces[axis];
    const Rule rule = sides[1 - side].rule != Rule::none ? sides[side].rule : Rule::none;
    rules.insert(sides[side].reads_fields() ? Rule::none : rule);
    if (!materials_.changes(read->field)) continue;
    changing_rules.insert(rule);
    reads_fields |= sides[side].reads_fields();
  }
  const Expression is_wall = is_beside_wall(problem_.grid, axis, side);
  if (can_move && !rules.empty() && !rules.contains(Rule::none)) {
    Lookup& neighbour = all.emplace_back(moved_by(own, step_along(axis, 2 * side - 1)));
    if (rules != std::set{Rule::periodic})
      neighbour.counts = both_hold(writing::opposite(is_wall), neighbour.counts);
    neighbour.is_covered = true;
  }
  const auto has_own_value = [](Rule rule) { return rule == Rule::zero || rule >= Rule::constant; };
  if (changing_rules.contains(Rule::none) || std::ranges::none_of(changing_rules, has_own_value)) return;
  const auto on_wall = [&](const Expression& value) {
    return with_wall_values(value, axis, side, [&](int field) { return materials_.changes(field); });
  };
  Lookup& added = all.emplace_back(
      Lookup{own.table, own.where, on_wall(own.argument), both_hold(is_wall, on_wall(own.counts))});
  if (!reads_fields) return;
  added.counts = both_hold(added.counts, writing::size_of(added.argument) < writing::kHuge);
  added.wall = {axis, side};
}

}  // namespace fp64sim::tables
