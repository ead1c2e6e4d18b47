#include "engine/transform/positions.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "engine/analysis/period_jump.hpp"
#include "engine/core/limits.hpp"
#include "engine/ir/at_cell.hpp"
#include "engine/ir/reads.hpp"

namespace fp64sim {
namespace {

bool may_shift_positions(const Term& term) {
  return term.contains<term::Shifted, term::Convolved>() &&
         term.contains<term::Coordinate, term::CellIndex>();
}

// One expression, along one axis.
class PositionChecker {
 public:
  PositionChecker(const Problem& problem, const Term& whole, std::optional<int> target, int axis)
      : problem_(problem), whole_(whole), target_(target), axis_(axis) {}

  // From the top down, so that each part knows all the cells on which it is computed.
  void check(bool at_start) {
    const CellRange grid{0, problem_.grid.shape[axis_]};
    const std::vector<const Term*> parts = parts_of(whole_);
    std::unordered_map<const Term*, CellRange> computed_on{{&whole_, grid}};
    std::set<std::tuple<const Term*, Index, Index>> judged;
    for (auto each = parts.rbegin(); each != parts.rend(); ++each) {
      const Term& part = **each;
      if (!computed_on.contains(&part) || !may_shift_positions(part)) continue;
      const CellRange cells = part.is<term::Reduction>() ? grid : read_by(part, computed_on.at(&part));
      if (part.is<term::Shifted, term::Convolved>() && (cells.begin < 0 || cells.end > grid.end)) {
        const Term& operand = *part.operands[0];
        if (judged.emplace(&operand, cells.begin, cells.end).second && wraps(operand) &&
            periodicity_of(problem_, operand, axis_, cells, at_start) == Periodicity::neither)
          refuse(part.where);
      }
      for (std::size_t which = 0; which < part.operands.size(); ++which) {
        const CellRange used = unmasked(part, which, cells);
        if (used.begin == used.end) continue;
        CellRange& all = computed_on.try_emplace(part.operands[which].get(), used).first->second;
        all = {std::min(all.begin, used.begin), std::max(all.end, used.end)};
      }
    }
  }

 private:
  CellRange read_by(const Term& part, const CellRange& cells) const {
    Offsets offsets;
    if (const auto* shifted = std::get_if<term::Shifted>(&part.node)) offsets = offsets.moved(shifted->shift);
    if (const auto* kernel = std::get_if<term::Convolved>(&part.node))
      offsets = offsets.through(problem_.stencils[kernel->stencil]);
    return {cells.begin + offsets.lowest[axis_], cells.end + offsets.highest[axis_]};
  }

  // In where(ix < nx - 1, k[x+1], 0), or in a product with such a mask, the last cell does not use k[x+1].
  CellRange unmasked(const Term& part, std::size_t which, CellRange cells) const {
    const auto* apply = std::get_if<term::Apply>(&part.node);
    const bool is_branch = apply != nullptr && apply->op == Op::where && which > 0;
    const bool is_factor = apply != nullptr && apply->op == Op::multiply;
    if (!(is_branch || is_factor) || !may_shift_positions(*part.operands[which])) return cells;
    const TermPtr& mask = part.operands[is_branch ? 0 : 1 - which];
    if (!mask->contains_only<term::Constant, term::Param, term::Coordinate, term::CellIndex, term::Apply>())
      return cells;
    const auto is_unused = [&](Index index) {
      CellIndices cell = own_cell_indices();
      cell[axis_] = static_cast<double>(index);
      const std::optional<double> value = at_cell(problem_.grid, mask, cell).number();
      return value && (*value == 0) == (is_factor || which == 1);
    };
    for (Index i = 0; i < limits::kReach && cells.begin < cells.end && is_unused(cells.begin); ++i)
      ++cells.begin;
    for (Index i = 0; i < limits::kReach && cells.begin < cells.end && is_unused(cells.end - 1); ++i)
      --cells.end;
    return cells;
  }

  // Fields may differ in whether an axis is periodic. Those nearest to the formula decide.
  bool wraps(const Term& shifted) const {
    std::vector<int> inside, at_neighbours, beside, all;
    for_each_read(problem_, shifted, [&](const Term&, const term::FieldRead& read, const Offsets&) {
      inside.push_back(read.field);
    });
    for_each_read(problem_, whole_, [&](const Term&, const term::FieldRead& read, const Offsets& offsets) {
      (offsets.reach()[axis_] > 0 ? at_neighbours : beside).push_back(read.field);
    });
    if (target_) beside.push_back(*target_);
    for (int field = 0; field < std::ssize(problem_.fields); ++field) all.push_back(field);
    for (const std::vector<int>* fields : {&inside, &at_neighbours, &beside, &all}) {
      std::set<Rule> rules;
      for (const int field : *fields) rules.insert(problem_.fields[field].faces[axis_][0].rule);
      rules.erase(Rule::none);
      if (!rules.empty()) return rules.contains(Rule::periodic);
    }
    return false;
  }

  [[noreturn]] void refuse(const Position& where) const {
    const char letter = kAxisNames[axis_];
    const double origin = problem_.grid.origin[axis_];
    const std::string wrapped =
        origin == 0 ? fmt::format("mod({}, L)", letter)
                    : fmt::format("mod({0} {1} {3}, L) {2} {3}", letter, origin > 0 ? '-' : '+',
                                  origin > 0 ? '+' : '-', std::abs(origin));
    throw ConfigError(
        where,
        fmt::format("this reads a formula of the position across the periodic wall of {0}, where {0} runs "
                    "on; the formula is neither periodic nor a ramp, so the wall's two sides would disagree",
                    letter),
        fmt::format("write {1} for {0}, with L = n{0}*d{0}, and mod(i{0}, n{0}) for i{0}; or store the "
                    "formula in a field",
                    letter, wrapped));
  }

  const Problem& problem_;
  const Term& whole_;
  std::optional<int> target_;
  int axis_;
};

void check_positions(const Problem& problem, const TermPtr& term, std::optional<int> target, bool at_start) {
  if (!term || !may_shift_positions(*term)) return;
  for (const int axis : {kZ, kY, kX}) PositionChecker(problem, *term, target, axis).check(at_start);
}

void check_positions(const Problem& problem, const Stages& stages, bool at_start) {
  for_each_stage(stages, [&](const Stage& stage) {
    std::unordered_map<TermPtr, int> targets;
    const auto note = [&](const std::vector<Assignment>& assignments) {
      for (const auto& [field, value] : assignments) targets[value] = field;
    };
    if (const auto* update = std::get_if<Update>(&stage)) note(update->assignments);
    if (const auto* integration = std::get_if<Integration>(&stage)) note(integration->derivatives);
    if (const auto* equation = std::get_if<Equation>(&stage)) {
      for (const auto& [unknown, left, right] : equation->parts) note({{unknown, left}, {unknown, right}});
    }
    for (const TermPtr& term : terms_of(stage)) {
      check_positions(problem, term, targets.contains(term) ? std::optional(targets[term]) : std::nullopt,
                      at_start);
    }
  });
}

}  // namespace

void check_periodic_positions(const Problem& problem, const Monitors& monitors) {
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    std::vector<Initial> levels = problem.fields[field].history;
    levels.push_back(problem.fields[field].init);
    for (const Initial& level : levels) {
      if (const auto* formula = std::get_if<TermPtr>(&level)) check_positions(problem, *formula, field, true);
    }
  }
  check_positions(problem, problem.setup, true);
  check_positions(problem, problem.before_dt, false);
  check_positions(problem, problem.time.formula, std::nullopt, false);
  check_positions(problem, problem.step, false);
  for (const Monitor* monitor : monitors.all()) {
    check_positions(problem, monitor->before, false);
    check_positions(problem, monitor->value, std::nullopt, false);
  }
}

}  // namespace fp64sim
