#include "engine/transform/gradient/gradient.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/transform/gradient/objective.hpp"
#include "engine/transform/gradient/pullback.hpp"
#include "engine/transform/gradient/reversal.hpp"
#include "engine/transform/gradient/wall_changes.hpp"
#include "engine/transform/solve/writing.hpp"
#include "engine/transform/usage.hpp"

namespace fp64sim {
namespace gradient {
namespace {

// By field. It also refuses a read that has no boundary rule, while an error can name the user's field.
std::vector<int> oldest_levels(const Problem& problem, const Stages& objective) {
  std::vector<int> depths(problem.fields.size());
  for (const Stages* stages : {&problem.setup, &problem.step, &objective}) {
    for (const TermPtr& term : terms_in(*stages)) {
      require_boundary_rules(problem, *term);
      for_each_read(problem, *term, [&](const Term&, const term::FieldRead& read, const Offsets&) {
        depths[read.field] = std::max(depths[read.field], read.level);
      });
    }
  }
  return depths;
}

class GradientWriter {
 public:
  GradientWriter(Problem& problem, Stages objective)
      : problem_(problem),
        asked_(problem.gradient.value()),
        objective_(std::move(objective)),
        depths_(oldest_levels(problem, objective_)) {}

  void write() {
    problem_.routines = {{"clear"}, {"objective"}, {"objective back"}, {"step back"}, {"setup back"}};
    take_objective_back();
    take_step_back();
    take_setup_back();
    for (Gradient::Probed& probed : asked_.probes) find_wall_slopes(probed);
    name_cotangents();
    Update clear;
    for (const int field : asked_.carried_fields) clear.assignments.push_back({field, Expression(0.0).term});
    for (const int scalar : asked_.carried_scalars) clear.scalars.push_back({scalar, Expression(0.0).term});
    writing::add_unless_empty(routine(Gradient::clear), clear);
  }

 private:
  Stages& routine(Gradient::Routine which) { return problem_.routines[which].stages; }
  bool is_active(int field) const { return activity_.is_active(Quantity::field(field)); }

  static Reversal::Changing set_by(const Stages& stages) {
    return {[&stages](const Level& level) { return level.back == 0 && writes(stages, level.field); },
            [&stages](int scalar) { return writes_scalar(stages, scalar); }};
  }

  void take_objective_back() {
    Reversal reversal(shared_, set_by(objective_));
    if (const Uniform value{Quantity::scalar(asked_.value)};
        asked_.has_objective && activity_.is_active(value.quantity))
      reversal.back().emplace_back(
          Update{.scalars = {{cotangents_.scalar_for(value), Expression(1.0).term}}});
    reversal.take_back(objective_);
    cotangents_.settle_lasting();
    reversal.take_prepared();
    routine(Gradient::objective) = reversal.forward();
    routine(Gradient::objective_back) = reversal.back();
  }

  void take_step_back() {
    const auto changes = [&](const Level& level) {
      const Field& field = problem_.fields[level.field];
      return level.back > 0 || is_written(problem_, level.field) || field.feed || field.holds_a_frame;
    };
    Reversal reversal(shared_, {changes, set_by(problem_.step).scalar});
    workspace_.gatherers.open([&](const Term& leaf) {
      if (const auto* read = std::get_if<term::FieldRead>(&leaf.node))
        return changes({read->field, read->level});
      const auto* read = std::get_if<term::ScalarRead>(&leaf.node);
      return read != nullptr && writes_scalar(problem_.step, read->scalar);
    });
    for (int source = 0; source < std::ssize(problem_.sources); ++source)
      reversal.take_back(injection(source));
    cotangents_.rotate_back();
    reversal.take_back(problem_.step);
    NewValues starts;
    for (int field = 0; field < std::ssize(depths_); ++field) {
      if (depths_[field] > 0)
        starts.levels[{field, Level::kAtStart}] = algebra::whole_field(problem_, field).term;
    }
    reversal.take_back(starts);
    cotangents_.settle_lasting();
    reversal.take_prepared();
    routine(Gradient::step_back) = reversal.back();
    workspace_.gatherers.close();
    problem_.step = reversal.forward();
  }

  // An amount that follows from an input, as if a stage added it.
  NewValues injection(int number) {
    const Source& source = problem_.sources[number];
    const auto* amount = std::get_if<TermPtr>(&source.amount);
    if (amount == nullptr || !is_active(source.field) || !activity_.is_active(*amount)) return {};
    const int shares = add_hidden_field(problem_, fmt::format("shares of source {}", number), 1);
    asked_.shares_of_sources[number] = shares;
    std::vector<Expression> values;
    values.reserve(problem_.fields[source.field].channels);
    for (int own = 0; own < problem_.fields[source.field].channels; ++own)
      values.push_back(channel(algebra::whole_field(problem_, source.field), own));
    for (int place = 0; place < std::ssize(source.channels); ++place) {
      Expression& value = values[source.channels[place]];
      value = value + algebra::value_of(shares) * times(source.scale, channel(*amount, place));
    }
    return {.levels = {{{source.field}, stacked(values).term}}};
  }

  void take_setup_back() {
    const Stages setup = problem_.setup;
    Reversal reversal(shared_, set_by(setup));
    for (const auto& [value, field] : workspace_.gatherers.all()) {
      Pullback pullback(workspace_);
      pullback.seed(value, 0, algebra::value_of(field));
      cotangents_.add(pullback.run());
      reversal.take_prepared(value->where);
    }
    NewValues histories;
    for (int field = 0; field < std::ssize(depths_); ++field) {
      for (Level level{field, depths_[field]}; writes(setup, field) && !has_own_start(level); --level.back)
        histories.levels[level] = algebra::whole_field(problem_, field).term;
    }
    reversal.take_back(histories);
    reversal.take_back(setup);
    for (int field = static_cast<int>(depths_.size()); field-- > 0;) {
      if (is_active(field)) reversal.take_back(starting_values(field));
    }
    take_params_back(reversal);
    routine(Gradient::setup_back) = reversal.back();
    writing::append(routine(Gradient::setup_back), shared_.idle_loops.verdict());
    problem_.setup = reversal.forward();
  }

  bool has_own_start(const Level& level) const {
    return level.back <= std::ssize(problem_.fields[level.field].history);
  }

  // New values for a field replace its `init`, and so those past levels that have no `history`.
  NewValues starting_values(int number) {
    const Field field = problem_.fields[number];
    const bool is_input = std::ranges::count(asked_.inputs.fields, number) > 0 && !field.scratch;
    NewValues values;
    if (is_input) values.kept = {{number}};
    for (Level level{number}; level.back <= depths_[number]; ++level.back) {
      const Initial& start =
          level.back > 0 && has_own_start(level) ? field.history[level.back - 1] : field.init;
      const auto* term = std::get_if<TermPtr>(&start);
      values.levels[level] = term != nullptr && *term ? steps_earlier(*term, level.back) : nullptr;
      const std::optional<Expression> cotangent = cotangents_.of(level);
      if (!is_input || has_own_start(level) || !cotangent) continue;
      for (int own = 0; own < field.channels; ++own)
        values.extra.fields[{number}][own].push_back(channel(*cotangent, own));
    }
    return values;
  }

  TermPtr steps_earlier(const TermPtr& term, int steps) const {
    return algebra::replaced(term, [&](const TermPtr& part) -> TermPtr {
      if (part->is<term::Time>()) return Expression(-steps * problem_.time.dt).term;
      return part->is<term::StepNumber>() ? Expression(-steps).term : nullptr;
    });
  }

  // A param comes before those that its formula reads.
  void take_params_back(Reversal& reversal) {
    std::vector<Quantity> left;
    std::ranges::copy_if(activity_.all(), std::back_inserter(left),
                         [](const Quantity& each) { return each.kind == Quantity::Kind::param; });
    while (!left.empty()) {
      const auto last = std::ranges::find_if(left, [&](const Quantity& param) {
        return std::ranges::none_of(left, [&](const Quantity& other) {
          return activity_.sources_of(problem_.params[other.number].formula).contains(param);
        });
      });
      const TermPtr& formula = problem_.params[last->number].formula;
      Pullback pullback(workspace_);
      for (int own = 0; own < formula->channels; ++own)
        pullback.seed_uniform(formula, own, cotangents_.of(Uniform{*last, own}));
      cotangents_.add(pullback.run());
      reversal.take_prepared(formula->where);
      left.erase(last);
    }
  }

  void find_wall_slopes(Gradient::Probed& probed) {
    for (const auto& [axis, side] : probed.walls) {
      const Face face = problem_.fields[probed.field].faces[axis][side];
      for (const auto& [uniform, slope] : derivatives_of(workspace_, face.value))
        probed.wall_slopes.push_back({cotangents_.scalar_for(uniform), axis, side, slope.term});
      for (const auto& [uniform, slope] : derivatives_of(workspace_, face.transfer))
        probed.wall_slopes.push_back({cotangents_.scalar_for(uniform), axis, side, nullptr, slope.term});
    }
  }

  void name_cotangents() {
    for (const Quantity& each : activity_.all()) {
      if (each.kind == Quantity::Kind::field && !problem_.fields[each.number].scratch)
        asked_.between_steps.fields[each.number] = cotangents_.field_for({each.number});
      if (each.kind == Quantity::Kind::scalar)
        asked_.between_steps.scalars[each.number] = cotangents_.scalar_for({each});
      if (each.kind != Quantity::Kind::param) continue;
      const Param& param = problem_.params[each.number];
      for (int own = 0;
           own < param.formula->channels && std::ranges::count(asked_.inputs.params, param.name) > 0; ++own)
        asked_.results.params[param.name].push_back(cotangents_.scalar_for({each, own}));
    }
    const auto of_inputs = [](std::map<int, int> all, const std::vector<int>& inputs) {
      std::erase_if(all, [&](const auto& entry) { return std::ranges::count(inputs, entry.first) == 0; });
      return all;
    };
    asked_.results.fields = of_inputs(asked_.between_steps.fields, asked_.inputs.fields);
    asked_.results.scalars = of_inputs(asked_.between_steps.scalars, asked_.inputs.scalars);
    asked_.carried_scalars = cotangents_.all_scalars();
    std::ranges::copy(shared_.idle_loops.scalars(), std::back_inserter(asked_.carried_scalars));
    asked_.carried_fields = cotangents_.lasting_fields();
    std::ranges::copy(workspace_.empty_fields, std::back_inserter(asked_.carried_fields));
    for (const auto& entry : workspace_.gatherers.all()) asked_.carried_fields.push_back(entry.second);
    for (const auto& entry : asked_.shares_of_sources) asked_.carried_fields.push_back(entry.second);
  }

  Problem& problem_;
  Gradient& asked_;
  Stages objective_;
  std::vector<int> depths_;
  Activity activity_{problem_, objective_};
  Workspace workspace_{problem_, activity_};
  Cotangents cotangents_{workspace_, depths_};
  WayBack shared_{workspace_, cotangents_};
};

}  // namespace
}  // namespace gradient

void derive_gradient(Problem& problem, Monitors& monitors) {
  if (!problem.gradient) return;
  const algebra::SharedTerms shared;
  gradient::GradientWriter(problem, gradient::take_objective(problem, monitors)).write();
}

}  // namespace fp64sim
