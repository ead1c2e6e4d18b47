#include "engine/transform/past_walls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <map>
#include <utility>

#include "engine/ir/algebra.hpp"
#include "engine/ir/reads.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim {
namespace {

using algebra::Expression;
using algebra::make_term;

using FieldLevel = std::pair<int, int>;
using PartTest = std::function<bool(const Term& part)>;

// A program may change any scalar between two steps.
bool may_change(const Term& part) { return part.is<term::Time, term::StepNumber, term::ScalarRead>(); }

bool crosses_wall(const Field& field, const Offsets& offsets, const PartTest& that_has) {
  for (int axis = 0; axis < 3; ++axis) {
    for (const int side : {0, 1}) {
      if (side == 0 ? offsets.lowest[axis] >= 0 : offsets.highest[axis] <= 0) continue;
      const Face& face = field.faces[axis][side];
      if ((face.value && any_part(*face.value, that_has)) ||
          (face.transfer && any_part(*face.transfer, that_has)))
        return true;
    }
  }
  return false;
}

// The levels that the terms read beyond a wall that has such a part, each with the place of its first read.
std::map<FieldLevel, Position> levels_read_beyond(const Problem& problem, const std::vector<TermPtr>& terms,
                                                  const PartTest& that_has) {
  std::map<FieldLevel, Position> levels;
  for (const TermPtr& whole : terms) {
    for_each_read(problem, *whole,
                  [&](const Term& part, const term::FieldRead& read, const Offsets& offsets) {
                    if (crosses_wall(problem.fields[read.field], offsets, that_has))
                      levels.try_emplace({read.field, read.level}, part.where);
                  });
  }
  return levels;
}

std::vector<TermPtr*> places_of_terms(Stages& stages) {
  std::vector<TermPtr*> places;
  for_each_stage(stages,
                 [&](Stage& stage) { std::ranges::copy(terms_of(stage), std::back_inserter(places)); });
  return places;
}

std::vector<TermPtr> terms_at(const std::vector<TermPtr*>& places) {
  std::vector<TermPtr> terms;
  terms.reserve(places.size());
  for (const TermPtr* place : places) terms.push_back(*place);
  return terms;
}

// The time or a scalar, as the walls of one field's past levels need it.
struct WallInput {
  TermPtr present;
  int taken = 0;                // these are scalars: its value for the level that the step begins with,
  std::vector<int> kept{};      // for the levels t-1, t-2, ...,
  std::vector<int> recalled{};  // and the same with a guess for those from before the run
};

class PastWallKeeper {
 public:
  PastWallKeeper(Problem& problem, Monitors& monitors) : problem_(problem) {
    add_reader(problem.step, places_of_terms(problem.step));
    add_reader(problem.refresh.stages, places_of_terms(problem.refresh.stages));
    std::vector<TermPtr*> values;
    for (Monitor* monitor : monitors.all()) {
      std::ranges::copy(places_of_terms(monitor->before), std::back_inserter(values));
      values.push_back(&monitor->value);
    }
    add_reader(monitors.first_stages, values);
  }

  void rewrite() {
    if (copies_.empty()) return;
    std::map<std::size_t, Update, std::greater<>> takings;  // by place in the step
    Update shift;
    for (const auto& [key, input] : inputs_) {
      const std::size_t place = input.present->is<term::Time>() ? 0 : first_use(key.first);
      takings[place].scalars.push_back({input.taken, input.present});
      for (std::size_t i = 0; i < input.kept.size(); ++i)
        shift.scalars.push_back({input.kept[i], scalar(i == 0 ? input.taken : input.recalled[i - 1])});
    }
    redirect_reads();
    for (auto& [place, taking] : takings)
      problem_.step.insert(problem_.step.begin() + static_cast<Index>(place), std::move(taking));
    if (!inputs_.empty()) problem_.step.emplace_back(std::move(shift));
    for (Reader& reader : readers_) {
      const bool has_copies = !reader.copying.assignments.empty();
      Stages& stages = *reader.stages;
      if (has_copies) stages.insert(stages.begin(), std::move(reader.copying));
      if (!inputs_.empty() && (has_copies || &stages == &problem_.step))
        stages.insert(stages.begin(), recalling());
    }
  }

 private:
  // Terms that run together, after `stages` have begun.
  struct Reader {
    Stages* stages;
    std::vector<TermPtr*> terms;
    Update copying{};
  };

  static TermPtr scalar(int number) { return make_term(term::ScalarRead{number}); }

  void add_reader(Stages& stages, std::vector<TermPtr*> terms) {
    for (const auto& [level, where] : levels_read_beyond(problem_, terms_at(terms), may_change)) {
      if (level.second > 0 && !copies_.contains(level)) add_copy(level, where);
    }
    readers_.push_back({&stages, std::move(terms)});
  }

  void add_copy(const FieldLevel& level, const Position& where) {
    const Field field = problem_.fields[level.first];
    const int copy =
        add_hidden_field(problem_, fmt::format("{} at t-{}", field.name, level.second), field.channels);
    copies_[level] = {copy, where};
    const auto at_that_time = [&](const TermPtr& part) -> TermPtr {
      if (part->is<term::StepNumber>()) return (Expression(part) - level.second).term;
      return may_change(*part) ? scalar(recalled(level, part)) : nullptr;
    };
    for (auto& sides : problem_.fields[copy].faces = field.faces) {
      for (Face& face : sides) {
        if (face.value) face.value = algebra::replaced(face.value, at_that_time);
        if (face.transfer) face.transfer = algebra::replaced(face.transfer, at_that_time);
      }
    }
  }

  int recalled(const FieldLevel& level, const TermPtr& present) {
    const auto* read = std::get_if<term::ScalarRead>(&present->node);
    const std::string name = read != nullptr ? problem_.scalars[read->scalar].name : "t";
    const auto [entry, is_new] = inputs_.try_emplace({level.first, name}, WallInput{present});
    WallInput& input = entry->second;
    if (is_new) input.taken = add_scalar(problem_);
    while (std::ssize(input.kept) < level.second) {
      const std::string kept =
          fmt::format("{}({}[t-{}])", name, problem_.fields[level.first].name, input.kept.size() + 1);
      input.kept.push_back(add_scalar(problem_, {kept, NAN, Scalar::Kind::hidden}));
      input.recalled.push_back(add_scalar(problem_));
    }
    return input.recalled[level.second - 1];
  }

  Update recalling() const {
    Update stage;
    for (const auto& [key, input] : inputs_) {
      Expression value = input.present;
      for (std::size_t i = 0; i < input.kept.size(); ++i) {
        const Expression kept = scalar(input.kept[i]);
        const Expression guess = input.present->is<term::Time>() ? value - problem_.time.dt : value;
        value = where(algebra::applied(Op::equal, {kept, kept}), kept, guess);
        stage.scalars.push_back({input.recalled[i], value.term});
      }
    }
    return stage;
  }

  // A step may set a wall's scalar before or after it moves the field on. What belongs to the old level is
  // the value when the step first reads the field's ghosts, or sets it. But the walls of a solve belong to
  // its result.
  std::size_t first_use(int field) const {
    const Stages& step = problem_.step;
    for (std::size_t place = 0; place < step.size(); ++place) {
      const std::span<const Stage> stage(&step[place], 1);
      bool solves = false;
      for_each_stage(stage, [&](const Stage& each) {
        solves |= std::holds_alternative<Equation>(each) && writes({&each, 1}, field);
      });
      if (solves) return 0;
      const auto levels = levels_read_beyond(problem_, terms_in(stage), may_change);
      const auto is_of_field = [&](const auto& entry) { return entry.first.first == field; };
      if (writes(stage, field) || std::ranges::any_of(levels, is_of_field)) return place;
    }
    return 0;
  }

  // One rewriter serves all, since the copies of a solve are known by the terms that they share.
  void redirect_reads() {
    TermRewriter rewriter([&](const TermPtr& part) -> TermPtr {
      const auto* read = std::get_if<term::FieldRead>(&part->node);
      if (read == nullptr || !copies_.contains({read->field, read->level})) return nullptr;
      const int copy = copies_.at({read->field, read->level}).field;
      return make_term(term::FieldRead{copy, 0, read->reads, read->stencil}, {}, part->channels, part->where);
    });
    for (Reader& reader : readers_) {
      for (const auto& [level, copy] : copies_) {
        if (!reads_level(terms_at(reader.terms), level.first, level.second)) continue;
        reader.copying.assignments.push_back(
            {copy.field, algebra::whole_field(problem_, level.first, level.second, copy.where).term});
      }
      for (TermPtr* term : reader.terms) {
        require_boundary_rules(problem_, **term);  // while an error can name the user's field
        TermBuilder builder;
        *term = rewriter.rewrite(*term, builder);
      }
    }
  }

  struct Copy {
    int field = 0;
    Position where{};  // of the first read that needs it
  };

  Problem& problem_;
  std::vector<Reader> readers_;
  std::map<FieldLevel, Copy> copies_;
  std::map<std::pair<int, std::string>, WallInput> inputs_;  // by field and name
};

}  // namespace

void keep_past_walls(Problem& problem, Monitors& monitors) { PastWallKeeper(problem, monitors).rewrite(); }

std::optional<Position> first_read_of_a_past_wall(const Problem& problem) {
  const auto changes = [&](const Term& part) {
    const auto* read = std::get_if<term::ScalarRead>(&part.node);
    return read != nullptr ? writes_scalar(problem.step, read->scalar) : may_change(part);
  };
  for (const auto& [level, where] : levels_read_beyond(problem, terms_in(problem.step), changes)) {
    if (level.second > 0) return where;
  }
  return std::nullopt;
}

}  // namespace fp64sim
