#include "engine/transform/gradient/reversal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "engine/ir/config_line.hpp"
#include "engine/transform/gradient/pullback.hpp"
#include "engine/transform/gradient/solve_transpose.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::gradient {
namespace {

constexpr Index kTypicalPasses = 16;

Expression scalar_value(int scalar) { return algebra::make_term(term::ScalarRead{scalar}); }
Stage setting_scalar(int scalar, const Expression& value) {
  return Update{.scalars = {{scalar, value.term}}};
}

// Whether the stages may read the value that the field had before them.
bool reads_incoming(const Stages& stages, int field) {
  for (const Stage& stage : stages) {
    const std::vector<Stages*> bodies = bodies_of(const_cast<Stage&>(stage));
    if (!bodies.empty()) {  // conditions pass no gradient on
      if (reads_incoming(*bodies.front(), field)) return true;
      continue;
    }
    if (reads_level(terms_of(stage), field, 0)) return true;
    const auto* update = std::get_if<Update>(&stage);
    if (update != nullptr && !update->box && writes({&stage, 1}, field)) return false;
  }
  return false;
}

std::vector<int> fields_carried_by(const Problem& problem, const Stages& body) {
  std::vector<int> fields;
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    if (!problem.fields[field].hidden && writes(body, field) && reads_incoming(body, field))
      fields.push_back(field);
  }
  return fields;
}

// Of a stage's lines, the first whose slopes may not be finite; else its first.
Position line_to_blame(const NewValues& values) {
  std::vector<TermPtr> terms;
  for (const auto& entry : values.levels) terms.push_back(entry.second);
  for (const ScalarAssignment& each : values.scalars) terms.push_back(each.value);
  std::erase(terms, nullptr);
  const auto found = std::ranges::find_if(terms, [](const TermPtr& term) {
    return any_part(*term, [](const Term& part) {
      const auto* apply = std::get_if<term::Apply>(&part.node);
      return apply != nullptr && part.value() == nullptr &&
             (apply->op == Op::sqrt || apply->op == Op::pow || is_transcendental(apply->op));
    });
  });
  return found != terms.end() ? (*found)->where : (terms.empty() ? Position{} : terms.front()->where);
}

// Names the stages that take a list back, from its last stage to its first, after the lines that they undo.
class LinesBack {
 public:
  explicit LinesBack(const Stages& forward) : forward_(forward) {}

  void name(std::span<Stage> made, const Stage& undone) {
    if (!undone.line) return;
    if (!made.empty()) {
      Stage giver;
      giver.line = line_back(made, undone);
      giver.begins_line = begins_in_this_list(undone) && begun_.insert(undone.line.get()).second;
      inherit_line(made, giver);
    }
    if (undone.begins_line) begun_.erase(undone.line.get());
  }

 private:
  static std::shared_ptr<const ConfigLine> line_back(std::span<const Stage> made, const Stage& undone) {
    ConfigLine line{undone.line->where, undone.line->text, true};
    for (const Stage& stage : made) {
      if (const auto* equation = std::get_if<Equation>(&stage))
        line = line.counting(undone.line->counted, equation->iterations.front());
    }
    return std::make_shared<const ConfigLine>(std::move(line));
  }

  bool begins_in_this_list(const Stage& stage) const {
    return std::ranges::any_of(
        forward_, [&](const Stage& each) { return each.begins_line && each.line == stage.line; });
  }

  const Stages& forward_;
  std::set<const ConfigLine*> begun_;  // whose present call has been counted
};

}  // namespace

void Reversal::take_back(const Stages& stages) {
  LinesBack lines(stages);
  for (std::size_t place = stages.size(); place-- > 0;) {
    const Stage& stage = stages[place];
    const std::size_t first_made = back_.size();
    const bool is_active = workspace_.activity.writes_active(stage);
    if (const auto* equation = std::get_if<Equation>(&stage); equation != nullptr && is_active)
      take_back(*equation);
    std::erase_if(restored_, [&](const Level& each) {
      return each.back == 0 && writes({&stage, 1}, each.field);
    });
    if (is_active && (std::holds_alternative<Loop>(stage) || std::holds_alternative<Conditional>(stage))) {
      take_back_whole(stage);
    } else {
      forward_.push_back(stage);
    }
    const auto* update = std::get_if<Update>(&stage);
    if (update != nullptr && is_active)
      take_back(*update, std::span(stages).first(place), std::span(stages).subspan(place + 1));
    lines.name(std::span(back_).subspan(first_made), stage);
  }
}

// Before a step first writes a field, its present level is the one that will be t-1.
void Reversal::take_back(const Update& update, std::span<const Stage> earlier, std::span<const Stage> later) {
  NewValues values{.scalars = update.scalars, .box = update.box};
  for (const auto& [field, value] : update.assignments) values.levels[{field}] = value;
  for (const Assignment& each : update.assignments) {
    const bool ends_step = problem_.step.data() == earlier.data() && !writes(later, each.field);
    if (ends_step && !update.box && !problem_.fields[each.field].scratch) values.finite.insert(each.field);
    const Level start{each.field, Level::kAtStart};
    const std::optional<Expression> cotangent = cotangents_.of(start);
    if (!cotangent || body_ != nullptr || writes(earlier, each.field)) continue;
    values.levels[start] = algebra::whole_field(problem_, each.field).term;
  }
  take_back(values);
}

void Reversal::take_back(const NewValues& values) {
  prepare(values);
  take_prepared(line_to_blame(values));
}

void Reversal::prepare(const NewValues& values) {
  Pullback pullback(workspace_);
  Overwritten overwritten;
  Shares outside_box;
  for (const auto& [level, value] : values.levels) {
    const std::optional<Expression> cotangent = cotangents_.of(level);
    if (!cotangent) continue;
    if (!values.kept.contains(level)) overwritten.levels.insert(level);
    const Expression inside = values.box && level.back == 0 ? lies_in(*values.box, problem_.grid.shape) : 1.0;
    for (int own = 0; own < cotangent->term->channels; ++own) {
      if (value)
        pullback.seed(value, own, where(inside, channel(*cotangent, own), 0),
                      values.finite.contains(level.field));
      if (!inside.number()) outside_box.fields[level][own] = {where(inside, 0, channel(*cotangent, own))};
    }
  }
  for (const auto& [scalar, value] : values.scalars) {
    if (!workspace_.activity.is_active(Quantity::scalar(scalar))) continue;
    overwritten.scalars.insert(scalar);
    pullback.seed_uniform(value, 0, cotangents_.of(Uniform{Quantity::scalar(scalar)}));
  }
  Shares shares = pullback.run();
  for (const Shares* more : {&std::as_const(outside_box), &values.extra}) {
    for (const auto& [level, channels] : more->fields) {
      for (const auto& [own, addends] : channels)
        std::ranges::copy(addends, std::back_inserter(shares.fields[level][own]));
    }
  }
  cotangents_.add(shares, overwritten, values.kept);
}

// A solve is differentiated at its solution, so its values are saved after it.
void Reversal::take_back(const Equation& equation) {
  take_solve_back(workspace_, cotangents_, equation);
  take_prepared(equation.where);
}

// The passes of the way back must all find the cotangents in the same fields. Only one that is 0 both before
// and after each pass need not be in any.
void Reversal::take_back_whole(Stage stage) {
  Stages& body = *bodies_of(stage).front();
  const std::vector<TermPtr> terms = terms_in(body);
  std::set<Level> stored, zero;
  for (const Quantity& each : workspace_.activity.all()) {
    if (each.kind != Quantity::Kind::field) continue;
    for (const Level& level : cotangents_.levels_of(each.number)) {
      const bool is_present = level.back == 0;
      if (!reads_level(terms, level.field, level.back) && !(is_present && writes(body, level.field)))
        continue;
      (is_present && !cotangents_.of(level) && !reads_incoming(body, level.field) ? zero : stored)
          .insert(level);
    }
  }
  // A field that is 0 here may yet be written, and must not hold another level's cotangent then.
  for (const Level& level : zero) {
    for (const Level& sibling : cotangents_.levels_of(level.field)) {
      if (cotangents_.of(sibling)) stored.insert(sibling);
    }
  }
  cotangents_.settle(stored);
  take_prepared();

  std::optional<IdleLoops::Watch> watch;
  if (const auto* loop = std::get_if<Loop>(&stage))
    watch = shared_.idle_loops.watch(*loop, fields_carried_by(problem_, body));
  const Stages given = body;
  Reversal inner(shared_, changing_);
  inner.body_ = &given;
  inner.take_back(given);
  cotangents_.settle(stored);
  inner.take_prepared();
  for (const Level& level : zero) cotangents_.forget(level);
  body = inner.forward();

  Stages before;
  std::optional<int> count;
  Stage reversed;
  if (const auto* loop = std::get_if<Loop>(&stage)) {
    Loop back{.body = std::move(inner.back_), .count = loop->count};
    if (loop->until || loop->passes) {
      count = add_scalar(problem_);
      before.push_back(setting_scalar(*count, 0));
      body.insert(body.begin(), setting_scalar(*count, scalar_value(*count) + 1));
      back.passes = scalar_value(*count).term;
      back.count = std::min(back.count, kTypicalPasses);
    }
    reversed = std::move(back);
  } else {
    const Conditional& conditional = std::get<Conditional>(stage);
    count = conditional.attempt ? conditional.attempt->is_kept : add_scalar(problem_);
    if (!conditional.attempt) before.push_back(setting_scalar(*count, conditional.condition));
    reversed = Conditional{scalar_value(*count).term, std::move(inner.back_)};
  }
  std::vector<int> scalars;
  if (count) scalars.push_back(*count);
  if (watch) scalars.push_back(watch->was_idle);
  const IdleLoops::Watch round = watch.value_or(IdleLoops::Watch{});
  forward_.emplace_back(restore(inner.from_outside_, scalars, {}));
  writing::append(back_, round.before_way_back);
  back_.push_back(std::move(reversed));
  writing::append(back_, round.after_way_back);
  writing::append(forward_, round.after);
  forward_.push_back(std::move(stage));
  writing::append(before, round.before);
  std::ranges::move(before, std::back_inserter(forward_));
}

void Reversal::take_prepared(const Position& where) {
  Stages stages = workspace_.finish();
  if (stages.empty()) return;
  std::set<Level> levels;
  std::set<int> scalars;
  read_saved_values(stages, levels, scalars);
  share_solvers(stages);
  forward_.emplace_back(restore(levels, {scalars.begin(), scalars.end()}, where));
  std::ranges::move(stages, std::back_inserter(back_));
}

// Returns the Save that belongs to the Restore which it adds.
Save Reversal::restore(const std::set<Level>& levels, std::vector<int> scalars, const Position& where) {
  Save save{.scalars = scalars};
  Restore restoring{.scalars = std::move(scalars), .where = where};
  for (const Level& level : levels) {
    if (body_ != nullptr && (level.back > 0 || !writes(*body_, level.field))) {
      from_outside_.insert(level);
    } else if (restored_.insert(level).second) {
      save.fields.push_back(
          {saved_copy(level), algebra::whole_field(problem_, level.field, level.back).term});
      restoring.fields.push_back(saved_copy(level));
    }
  }
  back_.emplace_back(std::move(restoring));
  return save;
}

void Reversal::read_saved_values(Stages& stages, std::set<Level>& levels, std::set<int>& scalars) {
  const auto note_scalars = [&](const TermPtr& term) {
    for (const Term* part : term ? parts_of(*term) : std::vector<const Term*>()) {
      const auto* read = std::get_if<term::ScalarRead>(&part->node);
      if (read != nullptr && changing_.scalar(read->scalar)) scalars.insert(read->scalar);
    }
  };
  const auto to_copy = [&](const TermPtr& part) -> TermPtr {
    const auto* read = std::get_if<term::FieldRead>(&part->node);
    if (read == nullptr) return nullptr;
    for (const auto& [low, high] : problem_.fields[read->field].faces) {
      for (const TermPtr& value : {low.value, low.transfer, high.value, high.transfer}) note_scalars(value);
    }
    const Level level{read->field, read->level};
    if (!changing_.level(level)) return nullptr;
    levels.insert(level);
    return algebra::make_term(term::FieldRead{saved_copy(level), 0, read->reads, read->stencil}, {},
                              part->channels, part->where);
  };
  for_each_stage(stages, [&](Stage& stage) {
    for (TermPtr* term : terms_of(stage)) {
      note_scalars(*term);
      *term = algebra::replaced(*term, to_copy);
    }
  });
}

// A solve is known by its first term, which only equal ones may share.
void Reversal::share_solvers(Stages& stages) {
  for_each_stage(stages, [&](Stage& stage) {
    auto* equation = std::get_if<Equation>(&stage);
    if (equation == nullptr) return;
    const auto same = std::ranges::find_if(shared_.equations, [&](const Equation& other) {
      return other.tolerance == equation->tolerance &&
             std::ranges::equal(other.parts, equation->parts, [](const auto& a, const auto& b) {
               return a.unknown == b.unknown && a.left->node == b.left->node &&
                      a.left->operands == b.left->operands && a.right == b.right;
             });
    });
    if (same != shared_.equations.end()) {
      *equation = *same;
      return;
    }
    equation->parts.front().left = std::make_shared<const Term>(*equation->key());
    shared_.equations.push_back(*equation);
  });
}

int Reversal::saved_copy(const Level& level) {
  const auto [entry, is_new] = shared_.saved_copies.try_emplace(level);
  if (is_new) {
    const Field& field = problem_.fields[level.field];
    const std::string name = level.back == 0 ? field.name : fmt::format("{} at t-{}", field.name, level.back);
    entry->second = add_hidden_field(problem_, "saved " + name, field.channels);
    problem_.fields.back().faces = problem_.fields[level.field].faces;
  }
  return entry->second;
}

}  // namespace fp64sim::gradient
