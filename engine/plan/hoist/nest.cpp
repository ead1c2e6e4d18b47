#include "engine/plan/hoist/nest.hpp"

#include <algorithm>

namespace fp64sim {
namespace {

constexpr Index kStepsOfAnOpenRun = 1000;  // whose dt varies
constexpr double kPassesUntilConverged = 32;
constexpr double kRoundsOfASolve = 2;  // of a loop whose passes each solve an equation
constexpr double kWeightBesideAnIteration = 1.0 / 16;

bool follows_the_clock(const Field& field) {
  const auto changes = [](const TermPtr& term) {
    return term && term->contains<term::Time, term::StepNumber, term::TimeStep, term::ScalarRead>();
  };
  return std::ranges::any_of(field.faces, [&](const std::array<Face, 2>& sides) {
    return std::ranges::any_of(
        sides, [&](const Face& face) { return changes(face.value) || changes(face.transfer); });
  });
}

bool holds_a_solve(const Loop& loop) {
  bool found = false;
  for_each_stage(loop.body, [&](const Stage& stage) {
    const auto* inner = std::get_if<Loop>(&stage);
    found |= (inner != nullptr && inner->until) || std::holds_alternative<TransformSolve>(stage);
  });
  return found;
}

}  // namespace

bool is_iteration(const Stage& stage) {
  const auto* loop = std::get_if<Loop>(&stage);
  const auto is_direct = [](const Stage& inner) { return std::holds_alternative<TransformSolve>(inner); };
  return loop != nullptr && loop->until && !loop->is_users() && std::ranges::none_of(loop->body, is_direct);
}

void LoopNest::Changes::add(std::span<const Stage> stages) {
  for_each_stage(stages, [&](const Stage& stage) {
    if (const auto* update = std::get_if<Update>(&stage)) {
      for (const Assignment& each : update->assignments) fields.insert(each.field);
      for (const ScalarAssignment& each : update->scalars)
        scalars.insert(HostCode::kFirstScalar + each.scalar);
      if (update->time) scalars.insert(HostCode::kTime);
    } else if (const auto* visit = std::get_if<CoarseVisit>(&stage); visit != nullptr && visit->returned) {
      fields.insert(visit->field);
    } else if (const auto* solve = std::get_if<TransformSolve>(&stage)) {
      fields.insert(solve->to);
      scalars.insert(
          {HostCode::kFirstScalar + solve->condition, HostCode::kFirstScalar + solve->cancellation});
    } else if (const auto* save = std::get_if<Save>(&stage)) {
      for (const Assignment& each : save->fields) fields.insert(each.field);
    } else if (const auto* restore = std::get_if<Restore>(&stage)) {
      fields.insert(restore->fields.begin(), restore->fields.end());
      scalars.insert({HostCode::kTime, HostCode::kStep, HostCode::kDt});
      for (const int scalar : restore->scalars) scalars.insert(HostCode::kFirstScalar + scalar);
    }
  });
}

LoopNest::LoopNest(const Plan& plan) : problem_(plan.problem) {
  in_steps_.count =
      static_cast<double>(problem_.time.last_step({problem_.time.dt}).value_or(kStepsOfAnOpenRun));
  in_steps_.scalars = {HostCode::kTime, HostCode::kStep, HostCode::kDt};
  for (const Stages* stages :
       {&problem_.step, &problem_.before_dt, &problem_.refresh.stages, &plan.recording.monitors.first_stages})
    in_steps_.add(*stages);
  for (const Routine& routine : problem_.routines) in_steps_.add(routine.stages);
  for (const Monitor* monitor : plan.recording.monitors.all()) in_steps_.add(monitor->before);
  for (int number = 0; const Field& field : problem_.fields) {
    if (field.written || field.past_levels > 0 || field.feed || field.holds_a_frame)
      in_steps_.fields.insert(number);
    ++number;
  }
  for (int index = HostCode::kFirstScalar; const Scalar& scalar : problem_.scalars) {
    if (scalar.kind != Scalar::Kind::declared) in_steps_.scalars.insert(index);
    ++index;
  }
  begin_setup();
}

void LoopNest::begin_setup() {
  loops_ = {Changes{}};
  loops_.front().add(problem_.setup);
}

void LoopNest::begin_steps(double share) {
  loops_ = {in_steps_};
  loops_.front().count *= share;
  loops_.front().weight = share;
}

void LoopNest::enter(const Loop& loop) {
  Changes& changes = loops_.emplace_back();
  changes.add(loop.body);
  changes.count = static_cast<double>(loop.count);
  if (loop.until)
    changes.count = std::min(changes.count, holds_a_solve(loop) ? kRoundsOfASolve : kPassesUntilConverged);
}

// One that sets what it tests, as `if not ready: ...; ready = 1` does, is a set-up.
void LoopNest::enter(const Conditional& conditional) {
  Changes& changes = loops_.emplace_back();
  changes.add(conditional.body);
  const auto* test = std::get_if<term::Apply>(&conditional.condition->node);
  if (conditional.attempt || test == nullptr || test->op != Op::logical_not) return;
  const auto* flag = std::get_if<term::ScalarRead>(&conditional.condition->operands[0]->node);
  changes.runs_once =
      flag != nullptr && std::ranges::any_of(conditional.body, [&](const Stage& stage) {
        const auto* update = std::get_if<Update>(&stage);
        return update != nullptr && std::ranges::any_of(update->scalars, [&](const ScalarAssignment& each) {
                 return each.scalar == flag->scalar && each.value->value() != nullptr;
               });
      });
}

bool LoopNest::enter_beside_iteration(std::span<const Stage> stages, std::size_t i) {
  std::size_t first = i, last = i;
  while (last < stages.size() && !is_iteration(stages[last])) ++last;
  if (last == stages.size()) {
    for (last = i; !is_iteration(stages[first]); --first) {
      if (first == 0) return false;
    }
  }
  if (first == last) return false;
  loops_.emplace_back().add(stages.subspan(first, last - first + 1));
  loops_.back().weight = kWeightBesideAnIteration;
  return true;
}

// Another long loop is not small beside the iteration.
double LoopNest::weight() const {
  double product = loops_.front().weight;
  for (std::size_t i = loops_.size() - 1; i > 0 && loops_[i].count * kWeightBesideAnIteration < 1; --i)
    product *= loops_[i].weight;
  return product;
}

int LoopNest::level_in(std::set<int> Changes::*kind, int number) const {
  int level = innermost_level();
  while (level > 0 && !(loops_[level - 1].*kind).contains(number)) --level;
  return level;
}

int LoopNest::level_of_field(int field) const {
  const Field& given = problem_.fields[field];
  return given.has_given_ghosts || follows_the_clock(given) ? innermost_level()
                                                            : level_in(&Changes::fields, field);
}

int LoopNest::level_of_scalar(int index) const { return level_in(&Changes::scalars, index); }

double LoopNest::uses(int level) const {
  double product = 1;
  for (int i = innermost_level() - 1; i >= level && !loops_[i].runs_once; --i) product *= loops_[i].count;
  return product;
}

}  // namespace fp64sim
