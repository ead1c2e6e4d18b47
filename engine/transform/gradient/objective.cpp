#include "engine/transform/gradient/objective.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"
#include "engine/transform/solve/writing.hpp"

namespace fp64sim::gradient {
namespace {

using writing::append;

// Adds the stages for a monitor, after those for the monitors that it reads, and returns its scalar.
TermPtr add_monitor(Problem& problem, const Monitors& monitors, int number, std::map<int, TermPtr>& done,
                    Stages& stages) {
  if (done.contains(number)) return done.at(number);
  Stages own = monitors.values[number].before;
  const TermPtr scalar = writing::kept(problem, writing::add_update(own), monitors.values[number].value).term;
  for_each_stage(own, [&](Stage& stage) {
    for (TermPtr* term : terms_of(stage)) {
      *term = algebra::replaced(*term, [&](const TermPtr& part) -> TermPtr {
        const auto* other = std::get_if<term::MonitorValue>(&part->node);
        return other != nullptr ? add_monitor(problem, monitors, other->monitor, done, stages) : nullptr;
      });
    }
  });
  append(stages, own);
  return done[number] = scalar;
}

bool shows_refreshed(const Problem& problem, const Stages& stages) {
  const Gradient& asked = problem.gradient.value();
  const std::vector<TermPtr> terms = terms_in(stages);
  for (const int field : problem.refresh.fields_with_past) {
    if (!reads_level(terms, field, 1) && !reads_level(terms, field, 2)) continue;
    throw ConfigError(asked.where,
                      fmt::format("'before' sets {}, so the objective cannot read its past levels",
                                  in_quotes(problem.fields[field].name)),
                      "copy it to a second field in a later stage, and read that one");
  }
  const auto shows_field = [&](int field) {
    return reads_level(terms, field, 0) || std::ranges::count(asked.given_fields, field) > 0;
  };
  const auto shows_scalar = [&](int scalar) {
    return std::ranges::count(asked.given_scalars, scalar) > 0 ||
           std::ranges::any_of(terms, [&](const TermPtr& each) { return reads_scalar(each, scalar); });
  };
  return std::ranges::any_of(problem.refresh.fields, shows_field) ||
         std::ranges::any_of(problem.refresh.scalars, shows_scalar);
}

// As a record has it: all else that the refresh sets is put back.
Stages refreshing(Problem& problem) {
  const Stages& given = problem.refresh.stages;
  Update set_aside, put_back;
  for (int field = 0, count = static_cast<int>(problem.fields.size()); field < count; ++field) {
    if (problem.fields[field].scratch || !writes(given, field) || is_refreshed(problem, field)) continue;
    const int aside =
        add_hidden_field(problem, problem.fields[field].name + " aside", problem.fields[field].channels);
    set_aside.assignments.push_back({aside, algebra::whole_field(problem, field).term});
    put_back.assignments.push_back({field, algebra::whole_field(problem, aside).term});
  }
  for (int scalar = 0, count = static_cast<int>(problem.scalars.size()); scalar < count; ++scalar) {
    if (!problem.scalars[scalar].is_saved() || !writes_scalar(given, scalar) ||
        is_refreshed_scalar(problem, scalar))
      continue;
    put_back.scalars.push_back(
        {scalar, writing::kept(problem, set_aside, algebra::make_term(term::ScalarRead{scalar})).term});
  }
  Stages stages;
  writing::add_unless_empty(stages, set_aside);
  append(stages, given);
  writing::add_unless_empty(stages, put_back);
  return stages;
}

}  // namespace

Stages take_objective(Problem& problem, Monitors& monitors) {
  Stages reading;
  if (problem.gradient.value().has_objective) {
    reading = monitors.first_stages;
    std::map<int, TermPtr> done;
    const TermPtr value =
        add_monitor(problem, monitors, static_cast<int>(monitors.values.size()) - 1, done, reading);
    problem.gradient.value().value = std::get<term::ScalarRead>(value->node).scalar;
    monitors.values.pop_back();
  }
  Stages stages = shows_refreshed(problem, reading) ? refreshing(problem) : Stages();
  append(stages, reading);
  return stages;
}

}  // namespace fp64sim::gradient
