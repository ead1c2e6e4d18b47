#include "engine/transform/tables/table_checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "engine/ir/config_line.hpp"
#include "engine/ir/reads.hpp"
#include "engine/transform/integrate/substep.hpp"
#include "engine/transform/solve/writing.hpp"
#include "engine/transform/tables/lookups.hpp"

namespace fp64sim::tables {
namespace {

using namespace writing;

// How far the arguments have left a table. These read only scalars and the clock.
struct Excursion {
  const LookupTable* table;
  Position where;
  Expression lowest, highest;
};
using Excursions = std::vector<Excursion>;

struct WallOfField {
  int field, axis, side;
  auto operator<=>(const WallOfField&) const = default;
};

struct Needs {
  Lookups lookups{};
  Stages preparation{};  // sets the hidden fields that they read
};

bool holds_for_parts(const Lookup& lookup, bool (*test)(const Term&)) {
  return test(*lookup.argument.term) && test(*lookup.counts.term);
}

bool has_no_reduction(const Term& term) { return !term.contains<term::Reduction>(); }

bool never_changes(const Term& term) {
  return !term.contains<term::FieldRead, term::Time, term::StepNumber, term::TimeStep, term::ScalarRead,
                        term::MonitorValue, term::Random, term::Reduction>();
}

double loosest_tolerance(const Problem& problem) {
  double loosest = 0;
  for (const Stages* stages : {&problem.setup, &problem.step}) {
    for_each_stage(*stages, [&](const Stage& stage) {
      if (const auto* equation = std::get_if<Equation>(&stage))
        loosest = std::max(loosest, equation->tolerance);
      const auto* integration = std::get_if<Integration>(&stage);
      if (integration != nullptr && integration->controls_error())
        loosest = std::max(loosest, integration->tolerance);
    });
  }
  return loosest;
}

void reset(const Excursions& scalars, Update& update) {
  for (const Excursion& each : scalars) {
    set(update, each.lowest, each.table->first());
    set(update, each.highest, each.table->last());
  }
}

// In pairs, so that many values do not make a deep tree.
Expression extreme_of(Op op, std::span<const Expression> values) {
  if (values.size() == 1) return values[0];
  const std::size_t half = values.size() / 2;
  return applied(op, {extreme_of(op, values.first(half)), extreme_of(op, values.subspan(half))});
}

class CheckWriter {
 public:
  CheckWriter(Problem& problem, Monitors& monitors)
      : problem_(problem), monitors_(monitors), materials_(problem, monitors) {}

  void write() {
    check_stages(problem_.setup);
    check_stages(problem_.step);
    check(needs_of({problem_.time.formula}), problem_.before_dt);
    for (const Source& source : problem_.sources) {
      if (const auto* amount = std::get_if<TermPtr>(&source.amount))
        check(needs_of({*amount}), problem_.step);
    }
    check_stages(monitors_.first_stages);
    for (Monitor* record : monitors_.all()) check_stages(record->before);
    for (Monitor& monitor : monitors_.values) check(needs_of({monitor.value}), monitor.before);
    for (Monitor& define : monitors_.defines) check(needs_of({define.value}), define.before);
    for (Profile& profile : monitors_.profiles) check_profile(profile);
    if (monitors_.stop_when) check_stop_condition();
    Stages first;
    for (const Field& field : problem_.fields) add_starts(field);
    require_inside(measure({std::move(once_)}, first), first);
    problem_.setup.insert(problem_.setup.begin(), first.begin(), first.end());
  }

 private:
  // A field that starts at a table's end may pass it by a solver's error.
  void require_inside(const Excursions& excursions, Stages& stages) const {
    for (const Excursion& each : excursions) {
      const LookupTable& table = *each.table;
      const auto require = [&](const Expression& holds, const Expression& shown) {
        if (holds.number() == 1.0) return;
        stages.emplace_back(Requirement{holds.term, shown.term,
                                        table.range_text() + ", but is read at {:.12g}",
                                        std::string(LookupTable::kHintIfOutside) +
                                            ". If the values should never get there, dt may be too large",
                                        each.where});
      };
      const double error = 4 * tolerance_ * (table.last() - table.first());
      const double below = std::min(error, 0.1 * (table.argument(1) - table.first()));
      const double above = std::min(error, 0.1 * (table.last() - table.argument(table.rows() - 2)));
      require(std::min(table.lowest_allowed(), table.first() - below) <= each.lowest, each.lowest);
      require(each.highest <= std::max(table.highest_allowed(), table.last() + above), each.highest);
    }
  }

  // The walls whose ghosts these terms may read.
  std::set<WallOfField> walls_crossed_by(const std::vector<TermPtr>& terms) const {
    std::set<WallOfField> walls;
    const auto follow = [&](const Term& whole, bool is_differentiated) {
      for_each_read(problem_, whole, [&](const Term&, const term::FieldRead& read, const Offsets& offsets) {
        for (int axis = 0; axis < 3; ++axis) {
          const bool reads_both = is_differentiated && problem_.grid.shape[axis] > 1;
          if (reads_both || offsets.lowest[axis] < 0) walls.insert({read.field, axis, 0});
          if (reads_both || offsets.highest[axis] > 0) walls.insert({read.field, axis, 1});
        }
      });
    };
    for (const TermPtr& whole : terms) {
      if (!whole) continue;
      follow(*whole, false);
      for (const Term* part : parts_of(*whole)) {
        if (part->is<term::Differential>()) follow(*part, true);
      }
    }
    return walls;
  }

  std::set<WallOfField> walls_crossed_by_stages() const {
    std::vector<TermPtr> terms{problem_.time.formula};
    for (const Stages* stages : {&problem_.setup, &problem_.before_dt, &problem_.step})
      std::ranges::copy(terms_in(*stages), std::back_inserter(terms));
    return walls_crossed_by(terms);
  }

  // Those of them that have values, and those whose values they need in turn.
  std::set<WallOfField> walls_read_by(const std::vector<TermPtr>& terms) const {
    std::set<WallOfField> walls;
    const auto add = [&](const auto& self, const WallOfField& wall) -> void {
      const Face& face = problem_.fields[wall.field].faces[wall.axis][wall.side];
      if (!face.value || !walls.insert(wall).second) return;
      for (const TermPtr& value : {face.value, face.transfer ? face.transfer : face.value}) {
        for_each_read(problem_, *value, [&](const Term&, const term::FieldRead& read, const Offsets&) {
          if (materials_.changes(read.field)) self(self, {read.field, wall.axis, wall.side});
        });
      }
    };
    for (const WallOfField& wall : walls_crossed_by(terms)) add(add, wall);
    return walls;
  }

  // What a field stands for in another's wall, if its own rule has no value (calculus/ghosts.hpp). The second
  // cell comes from a copy, since a read of the field's own ghosts would change that.
  Expression on_wall_without_value(const TermPtr& part, int axis, int side, Update& copies) {
    term::FieldRead read = std::get<term::FieldRead>(part->node);
    const Rule rule = problem_.fields[read.field].faces[axis][side].rule;
    const Expression cell = part;
    if (rule == Rule::periodic)
      return 0.5 * (cell + calculus::shifted(cell, calculus::step_along(axis, 2 * side - 1)));
    const bool has_ghosts =
        crossed_.contains({read.field, axis, 0}) || crossed_.contains({read.field, axis, 1});
    if (has_ghosts && rule == Rule::zero) return 0.5 * cell;
    if ((has_ghosts && rule != Rule::mirror) || problem_.grid.shape[axis] == 1) return cell;
    const auto [copy, is_new] = copies_.try_emplace(read.field);
    if (is_new) {
      copy->second = add_hidden_field(problem_, problem_.fields[read.field].name + " beside a wall",
                                      problem_.fields[read.field].channels);
      for (auto& sides : problem_.fields.back().faces) sides.fill({Rule::zero, {}, {}});
    }
    if (std::ranges::count(copies.assignments, copy->second, &Assignment::field) == 0)
      copies.assignments.push_back({copy->second, algebra::whole_field(problem_, read.field).term});
    read.field = copy->second;
    const Expression second = calculus::shifted(algebra::make_term(std::move(read), {}, part->channels),
                                                calculus::step_along(axis, 1 - 2 * side));
    return cell + (has_ghosts ? 0.5 : -0.5) * (second - cell);
  }

  Lookups with_values_on_wall(Lookups lookups, const WallOfField& wall, Stages& preparation) {
    const Index first = wall.side * (problem_.grid.shape[wall.axis] - 2);
    Update copies{.box = problem_.grid.box().with_range(wall.axis, first, first + 2)};
    const auto placed = [&](const TermPtr& part) -> TermPtr {
      const auto* read = std::get_if<term::FieldRead>(&part->node);
      if (read == nullptr || !materials_.changes(read->field) ||
          problem_.fields[read->field].faces[wall.axis][wall.side].value)
        return nullptr;
      return on_wall_without_value(part, wall.axis, wall.side, copies).term;
    };
    for (Lookup& each : lookups) {
      for (Expression* value : {&each.argument, &each.counts})
        *value = algebra::replaced(value->term, placed);
    }
    add_unless_empty(preparation, copies);
    return lookups;
  }

  // A wall that reads fields may take many operations to find, so that is done only beside it.
  void set_aside(Lookups lookups, int axis, int side, Needs& needs, std::size_t& fields_used) {
    const Index layer = side * (problem_.grid.shape[axis] - 1);
    Update update{.box = problem_.grid.box().with_range(axis, layer, layer + 1)};
    for (Lookup& each : lookups) {
      if (!each.argument.term->contains<term::FieldRead>()) continue;
      if (fields_used == wall_fields_.size())
        wall_fields_.push_back(add_hidden_field(problem_, "a table's argument on a wall", 1));
      const int field = wall_fields_[fields_used++];
      update.assignments.push_back({field, where(each.counts, each.argument, each.table->first()).term});
      each.argument = value_of(field);
      each.counts = algebra::has_index(axis, static_cast<double>(layer));
    }
    add_unless_empty(needs.preparation, update);
    std::ranges::copy(lookups, std::back_inserter(needs.lookups));
  }

  // Of the lookups that read the `unknowns`, or else of the others.
  Needs needs_of(const std::vector<TermPtr>& terms, const std::vector<int>& unknowns = {},
                 bool reads_them = false) {
    const auto is_left_out = [&](const Lookup& each) {
      const std::vector<TermPtr> parts{each.argument.term, each.counts.term};
      const auto is_read = [&](int field) { return reads_level(parts, field, 0); };
      if (std::ranges::any_of(unknowns, is_read) != reads_them) return true;
      if (!holds_for_parts(each, never_changes)) return false;
      once_.push_back(each);
      return true;
    };
    Needs needs{finder_.in(terms)};
    std::erase_if(needs.lookups, is_left_out);
    std::map<std::pair<int, int>, Lookups> by_wall;
    std::erase_if(needs.lookups, [&](const Lookup& each) {
      const bool is_costly = each.wall && holds_for_parts(each, has_no_reduction);
      if (is_costly) by_wall[each.wall.value()].push_back(each);
      return is_costly;
    });
    for (const WallOfField& wall : has_wall_lookups_ ? walls_read_by(terms) : std::set<WallOfField>()) {
      Lookups own = finder_.on_wall(wall.field, wall.axis, wall.side);
      std::erase_if(own, is_left_out);
      std::ranges::copy(with_values_on_wall(own, wall, needs.preparation),
                        std::back_inserter(by_wall[{wall.axis, wall.side}]));
    }
    std::size_t fields_used = 0;
    for (const auto& [wall, lookups] : by_wall)
      set_aside(lookups, wall.first, wall.second, needs, fields_used);
    return needs;
  }

  Excursions measure(const Needs& needs, Stages& stages) {
    append(stages, needs.preparation);
    Excursions excursions;
    std::vector<Expression> extremes;
    for (const Lookup& first : needs.lookups) {
      if (std::ranges::count(excursions, first.table, &Excursion::table) > 0) continue;
      excursions.push_back({first.table, first.where, 0, 0});
      for (const Op op : {Op::min, Op::max}) {
        std::vector<Expression> uniform, by_cell;
        std::set<TermPtr> seen;
        for (const Lookup& each : needs.lookups) {
          if (each.table != first.table) continue;
          const Expression value = op == Op::min ? if_below(each) : if_above(each);
          if (seen.insert(value.term).second)
            (calculus::is_uniform(*value.term) ? uniform : by_cell).push_back(value);
        }
        if (!by_cell.empty()) uniform.push_back((op == Op::min ? least : greatest)(extreme_of(op, by_cell)));
        extremes.push_back(extreme_of(op, uniform));
      }
    }
    extremes = integrate::with_reductions_kept(problem_, extremes, stages);
    for (std::size_t i = 0; i < excursions.size(); ++i)
      std::tie(excursions[i].lowest, excursions[i].highest) = std::tie(extremes[2 * i], extremes[2 * i + 1]);
    return excursions;
  }

  void check(const Needs& needs, Stages& stages) {
    Stages checks;
    const Excursions excursions = measure(needs, checks);
    const bool has_reductions = !checks.empty();
    if (deferred_ != nullptr) {
      append(stages, checks);
      return defer(excursions, stages);
    }
    require_inside(excursions, checks);
    // In where(x < 1, bore(t), 0), the cells matter only once t has left the table.
    const auto is_known_to_host = [](const Lookup& each) {
      return calculus::is_uniform(*each.argument.term) && !each.argument.term->contains<term::Reduction>();
    };
    if (!has_reductions || !std::ranges::all_of(needs.lookups, is_known_to_host))
      return append(stages, checks);
    std::vector<Expression> has_left;
    for (const Lookup& each : needs.lookups)
      has_left.push_back(either(each.argument < each.table->first(), each.table->last() < each.argument));
    stages.emplace_back(Conditional{extreme_of(Op::max, has_left).term, std::move(checks)});
  }

  // Under error control, each evaluation overwrites the excursions of the last.
  void defer(const Excursions& excursions, Stages& stages) {
    Update update;
    for (const Excursion& each : excursions)
      deferred_->push_back({each.table, each.where, kept(problem_, update, each.lowest),
                            kept(problem_, update, each.highest)});
    add_unless_empty(stages, update);
  }

  void check_stages(Stages& stages) {
    for (Stage& stage : std::exchange(stages, {})) {
      const std::size_t first_made = stages.size();
      const auto line = stage.line;
      Stages after;
      if (auto* loop = std::get_if<Loop>(&stage)) {
        check_stages(loop->body);
        check(needs_of({loop->until}), loop->body);
      } else if (auto* integration = std::get_if<Integration>(&stage)) {
        check_integration(*integration, stages, after);
      } else if (const auto* equation = std::get_if<Equation>(&stage)) {
        check(needs_of(terms_of(std::as_const(stage)), equation->unknowns(), false), stages);
        check(needs_of(terms_of(std::as_const(stage)), equation->unknowns(), true), after);
      } else {
        check(needs_of(terms_of(std::as_const(stage))), stages);
        for (Stages* body : bodies_of(stage)) check_stages(*body);
      }
      stages.push_back(std::move(stage));
      append(stages, after);
      share_line(std::span(stages).subspan(first_made), line);
    }
  }

  // An attempt takes back all scalars but the temporary ones, so notes add up the substeps that are kept.
  void check_integration(Integration& integration, Stages& before, Stages& after) {
    std::vector<TermPtr> derivatives;
    for (const Assignment& each : integration.derivatives) derivatives.push_back(each.value);
    for (const ScalarAssignment& each : integration.scalar_derivatives) derivatives.push_back(each.value);
    check(needs_of({integration.euler_dt}), before);
    Excursions latest, noted;
    if (integration.controls_error()) deferred_ = &latest;
    check_stages(integration.before);
    check_stages(integration.after);
    check(needs_of(derivatives), integration.checks);
    deferred_ = nullptr;
    if (latest.empty()) return;
    Update& adding = add_update(integration.checks);
    for (const Excursion& each : latest) {
      const auto note = [&](std::string_view which, double start) {
        return new_scalar(problem_,
                          {fmt::format("{} argument {}", which, notes_), start, Scalar::Kind::note});
      };
      ++notes_;
      const Excursion& so_far = noted.emplace_back(Excursion{
          each.table, each.where, note("lowest", each.table->first()), note("highest", each.table->last())});
      set(adding, so_far.lowest, smaller(so_far.lowest, each.lowest));
      set(adding, so_far.highest, larger(so_far.highest, each.highest));
    }
    reset(latest, adding);
    Update& start = add_update(before);
    reset(latest, start);
    reset(noted, start);
    require_inside(noted, after);
  }

  // Its reductions keep an axis, so they stay in the requirements (engine/ir/layer_requirements.hpp).
  void check_profile(Profile& profile) {
    Needs needs = needs_of({profile.value});
    Excursions by_layer;
    std::erase_if(needs.lookups, [&](const Lookup& each) {
      if (holds_for_parts(each, has_no_reduction)) return false;
      by_layer.push_back({each.table, each.where, if_below(each), if_above(each)});
      return true;
    });
    check(needs, profile.before);
    require_inside(by_layer, profile.before);
  }

  // It is tested before the last monitor that it reads, with that one's formula in its place.
  void check_stop_condition() {
    int last = 0;
    for (const Term* part : parts_of(*monitors_.stop_when)) {
      if (const auto* value = std::get_if<term::MonitorValue>(&part->node))
        last = std::max(last, value->monitor);
    }
    Monitor& monitor = monitors_.values[last];
    Needs needs = needs_of({monitors_.stop_when});
    for (Lookup& each : needs.lookups) {
      for (Expression* value : {&each.argument, &each.counts}) {
        *value = algebra::replaced(value->term, [&](const TermPtr& part) {
          return part->node == Term::Node(term::MonitorValue{last}) ? monitor.value : nullptr;
        });
      }
    }
    check(needs, monitor.before);
  }

  void add_starts(const Field& field) {
    for (int level = 0; level <= std::ssize(field.history); ++level) {
      const auto* formula = std::get_if<TermPtr>(level == 0 ? &field.init : &field.history[level - 1]);
      if (formula == nullptr || finder_.in({*formula}).empty()) continue;
      const TermPtr then = algebra::replaced(*formula, [&](const TermPtr& part) -> TermPtr {
        if (part->is<term::Time>()) return Expression(-level * problem_.time.dt).term;
        if (part->is<term::StepNumber>()) return Expression(-level).term;
        const auto* read = std::get_if<term::FieldRead>(&part->node);
        const bool is_gone = read != nullptr && problem_.fields[read->field].scratch;
        return is_gone ? algebra::make_term(term::Constant{std::vector<double>(part->channels, NAN)}, {},
                                            part->channels)
                       : nullptr;
      });
      std::ranges::copy(finder_.in({then}), std::back_inserter(once_));
    }
  }

  bool find_wall_lookups() {
    return std::ranges::any_of(problem_.fields, [&](const Field& field) {
      return std::ranges::any_of(field.faces, [&](const std::array<Face, 2>& sides) {
        return !finder_.in({sides[0].value, sides[0].transfer, sides[1].value, sides[1].transfer}).empty();
      });
    });
  }

  Problem& problem_;
  Monitors& monitors_;
  algebra::SharedTerms shared_;
  const calculus::Materials materials_;
  LookupFinder finder_{problem_, materials_};
  bool has_wall_lookups_ = find_wall_lookups();
  double tolerance_ = loosest_tolerance(problem_);
  Lookups once_;
  std::set<WallOfField> crossed_ = has_wall_lookups_ ? walls_crossed_by_stages() : std::set<WallOfField>();
  std::vector<int> wall_fields_;
  std::map<int, int> copies_;  // by field
  Excursions* deferred_ = nullptr;
  int notes_ = 0;
};

}  // namespace
}  // namespace fp64sim::tables

void fp64sim::add_table_checks(Problem& problem, Monitors& monitors) {
  tables::CheckWriter(problem, monitors).write();
}
