#include "engine/exec/action_runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/log.hpp"
#include "engine/core/timings.hpp"
#include "engine/exec/diverging_loop.hpp"
#include "engine/exec/timing/action_timer.hpp"
#include "engine/plan/interpreter.hpp"
#include "engine/plan/walk.hpp"

namespace fp64sim {
namespace {

constexpr Index kIterationsAhead = 16;  // of a loop that the device tests

// Takes off "diverged: at step 3, ".
std::string without_step(const std::string& cause) {
  const std::string rest = cause.substr(cause.find(' ') + 1);
  return rest.starts_with("at step") || rest.starts_with("in step") ? rest.substr(rest.find(", ") + 2) : rest;
}

}  // namespace

void ActionRunner::run(const Actions& actions, LoopWatch* watch, bool counts_loops) {
  watch_ = watch;
  counts_loops_ = counts_loops;
  is_for_record_ = false;
  running_ = &actions;
  stopped_ = nullptr;
  execute(actions);
}

void ActionRunner::run_for_record(const Actions& actions) {
  watch_ = nullptr;
  is_for_record_ = true;
  running_ = &actions;
  stopped_ = nullptr;
  execute(actions);
  sweep_.run();
}

void ActionRunner::run_routine(std::span<const Action> actions) {
  execute(actions);
  sweep_.run();
}

void ActionRunner::execute(std::span<const Action> actions) {
  timings::Ledger* ledger = timings::ledger();
  if (ledger == nullptr || ledger->is_claimed) return take(actions);
  for (const Action& action : actions) {
    const ActionTimer timer(*ledger, action, scalars_.values());
    take({&action, 1});
  }
}

void ActionRunner::take(std::span<const Action> actions) {
  for_each_action(
      actions, [&](const Compute& stage) { compute(stage); }, [&](const Swap& swap) { sweep_.swap(swap); },
      [&](const Assign& assignment) { assign(assignment); },
      [&](const Require& requirement) { require(requirement); }, [&](const Push& saved) { push(saved); },
      [&](const Pop& restored) { pop(restored); },
      [&](const Repeat& loop) { loop.attempt ? attempt(loop, *loop.attempt) : repeat(loop); },
      [&](const CoarseVisit& coarse) { visit(coarse); }, [&](const Invert& inversion) { invert(inversion); },
      [&](const Correlate& correlation) { sweep_.correlator().run(correlation); });
}

// Where a FFT convolution's input is finite, its result has merely overflowed, and the usual checks will find
// that. One that cannot check its input stops at either.
void ActionRunner::apply_ffts(const Compute& stage, bool must_be_finite) {
  for (const int number : stage.ffts) {
    if (sweep_.convolve_by_fft(number, scalars_.values(), must_be_finite)) continue;
    const FiniteCheck& check = plan_.ffts[number].input_check;
    std::optional<NonFinite> found = check.fields.empty() ? NonFinite{} : find_non_finite(check);
    if (!found) continue;
    found->fft_of = plan_.ffts[number].stencil;
    throw Diverged(*found);
  }
}

void ActionRunner::compute(const Compute& stage) {
  apply_ffts(stage, !is_for_record_);
  if (stage.results.empty()) {
    sweep_.add(stage, scalars_.values(), {nullptr, std::exchange(derived_, nullptr), stopped_});
  } else {
    reduce(stage);
    derived_ = scalars_.derive_on_device(stage, stopped_);
  }
}

// A reduction ends the sweep, since what follows needs its result.
void ActionRunner::reduce(const Compute& reductions) {
  sweep_.add(reductions, scalars_.values(), {scalars_.totals(), nullptr, stopped_});
  sweep_.run();
}

void ActionRunner::reduce_into(const Compute& reductions, Total* totals) {
  apply_ffts(reductions, false);
  sweep_.add(reductions, scalars_.values(), {totals});
  sweep_.run();
}

std::vector<double> ActionRunner::values_of(const Formula& formula) {
  if (formula.reductions) {
    apply_ffts(*formula.reductions, false);
    reduce(*formula.reductions);
    scalars_.fetch(*formula.reductions);
  }
  return evaluate(formula.values, scalars_.values());
}

void ActionRunner::assign(const Assign& assignment) {
  std::vector<double> values = values_of(assignment.formula);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (choices != nullptr)
      values[i] = choices->scalar(plan_.problem, assignment.scalars[i] - HostCode::kFirstScalar, values[i]);
    scalars_.set(assignment.scalars[i], values[i]);
    if (!std::isfinite(values[i])) ++non_finite_scalars_;
  }
  sweep_.next_step();
}

void ActionRunner::require(const Require& requirement) {
  const std::vector<double> values = evaluate(requirement.values, scalars_.values());
  if (values[0] == 0) fail(*requirement.given, values[1]);
}

void ActionRunner::fail(const Requirement& given, double shown) const {
  if (std::isnan(shown)) shown = std::abs(shown);
  const std::string cause = fmt::format("at step {:.0f}, {}", scalars_.values()[HostCode::kStep],
                                        fmt::format(fmt::runtime(given.cause), shown));
  throw Breakdown(given.where, given.tells_of_attempt ? cause + failure_ : cause, given.hint);
}

// All ranks throw these errors together. NaN in an attempt is no sign that the loops round it diverge.
void ActionRunner::attempt(const Repeat& stages, const Attempt& rules) {
  const std::vector<double> before(scalars_.values().begin(), scalars_.values().end());
  const Index non_finite_before = non_finite_scalars_;
  const Tape::Mark mark = tape_.mark();
  if (choices != nullptr) choices->begin_stretch();
  try {
    repeat(stages);
  } catch (const AgreedError& error) {
    if (!rules.may_fail || error.kind() != ErrorKind::diverged) throw;
    failure_ = without_step(error.cause());
    derived_ = nullptr;
  }
  non_finite_scalars_ = non_finite_before;
  const int is_kept = HostCode::kFirstScalar + rules.is_kept;
  if (choices != nullptr) {
    choices->begin_stretch();
    scalars_.set(is_kept, choices->is_kept(scalars_.values()[is_kept]));
  }
  if (scalars_.values()[is_kept] != 0) return;
  tape_.drop_to(mark);
  for (int index = HostCode::kFirstScalar; const Scalar& scalar : plan_.problem.scalars) {
    if (scalar.kind != Scalar::Kind::temporary) scalars_.set(index, before[index]);
    ++index;
  }
  sweep_.next_step();
}

void ActionRunner::push(const Push& saved) {
  if (!tape_.makes_room(saved)) return;
  execute(saved.passes);
  tape_.push(saved);
}

void ActionRunner::pop(const Pop& restored) {
  if (before_pop) before_pop(restored);
  tape_.pop(restored);
}

void ActionRunner::visit(const CoarseVisit& coarse) {
  coarse_[coarse.grid]->visit(coarse, plan_.fields[coarse.field].levels.front(), sweep_, storage_);
}

void ActionRunner::invert(const Invert& inversion) {
  const TransformSolve& solve = *plan_.transform_solves[inversion.solve];
  const Conditioning found =
      sweep_.solve_by_transforms(inversion.solve, evaluate(inversion.coefficients, scalars_.values()));
  scalars_.set(HostCode::kFirstScalar + solve.condition, found.condition);
  scalars_.set(HostCode::kFirstScalar + solve.cancellation, found.cancellation);
}

Survey ActionRunner::survey(const FiniteCheck& check) {
  const std::vector<double> values = values_of(check.firsts);
  Survey found;
  for (std::size_t i = 0; i < check.fields.size(); ++i) {
    const int field = check.fields[i];
    if (const std::size_t range = check.fields.size() + 2 * i; check.has_ranges)
      found.ranges.push_back({field, values[range], values[range + 1]});
    if (!found.non_finite) found.non_finite = NonFinite::at(plan_.problem, field, values[i]);
  }
  return found;
}

// What goes wrong in a loop's first pass was wrong before it. In a later pass, the loop is to blame.
void ActionRunner::repeat(const Repeat& loop) {
  Index pass = 0;
  const auto abandon = [&] {
    stopped_ = nullptr;
    sweep_.abandon_loop();
    return loop.given != nullptr && pass > 1;
  };
  bool has_run_out = false;
  sweep_.enter(loop);
  try {
    has_run_out = take_iterations(loop, pass);
  } catch (Diverged& divergence) {
    if (abandon() && !divergence.found.loop.file) divergence.found.loop = loop.given->written_at;
    throw;
  } catch (const Breakdown& breakdown) {
    if (abandon()) blame_loop_for_overflow(*loop.given, pass, breakdown);
    throw;
  } catch (const Error&) {
    abandon();
    throw;
  }
  sweep_.leave_loop();
  if (has_run_out && loop.given != nullptr) run_out(loop);
}

void ActionRunner::run_out(const Repeat& loop) {
  if (const std::optional<int> counter = loop.given->ran_out) {
    if (running_ == &plan_.refresh) return;  // records must not change the count
    const int index = HostCode::kFirstScalar + *counter;
    return scalars_.set(index, scalars_.values()[index] + 1);
  }
  throw Breakdown(
      loop.where,
      fmt::format("{}, this loop ran out of passes: its condition did not hold after {}",
                  running_ == &plan_.setup
                      ? "in `setup`"
                      : fmt::format("in step {:.0f}", scalars_.values()[HostCode::kStep] + 1),
                  loop.count == 1 ? "1 pass" : fmt::format("{} passes", loop.count)),
      "raise 'repeat' or loosen 'until', or add 'otherwise: continue' if the last pass will do. If the "
      "passes "
      "do not converge, take only a part of each change");
}

// A static field may rightly bring NaN into the condition, so the fields are checked at doubling intervals.
// Returns whether the passes ran out before the condition held.
bool ActionRunner::take_iterations(const Repeat& loop, Index& pass) {
  const bool is_chosen = choices != nullptr && loop.given != nullptr && loop.until;
  if (const std::optional<Index> held = is_chosen ? choices->passes(*loop.given) : std::nullopt) {
    for (pass = 1; pass <= *held; ++pass) execute(loop.body);
    return false;
  }
  const bool runs_ahead = scalars_.can_test_on_device(loop);
  const Index count =
      loop.passes ? static_cast<Index>(evaluate(*loop.passes, scalars_.values()).front()) : loop.count;
  Index iterations = 0;
  Index next_check = 0;
  bool holds = false;
  while (iterations < count && !holds) {
    pass = iterations + 1;
    const LoopState state =
        runs_ahead ? run_ahead(loop, std::min(count - iterations, kIterationsAhead), iterations >= next_check)
                   : run_iteration(loop);
    pass = iterations += static_cast<Index>(state.passes);
    holds = state.holds != 0;
    if (state.non_finite != 0 && iterations >= next_check) {
      require_finite(loop);
      next_check = 2 * iterations;
    }
    // One pass is a mere condition, as a solve has several, and not worth a wait.
    if (watch_ != nullptr && count > 1 && watch_->count(static_cast<Index>(state.passes))) {
      if (!loop.until) backend_.wait(Lane::compute);  // the test of a condition has just waited
      watch_->look();
    }
  }
  count_loop_passes(loop, iterations);
  if (is_chosen) choices->note_passes(*loop.given, iterations);
  if (!loop.until || iterations == 0) return false;
  if (counts_loops_ && loop.given != nullptr) tally(loop, iterations);
  return !holds;
}

LoopState ActionRunner::run_iteration(const Repeat& loop) {
  const Index non_finite_before = non_finite_scalars_;
  execute(loop.body);
  LoopState state{.passes = 1};
  if (!loop.until) return state;
  if (const std::optional<Compute>& reductions = loop.until->reductions) {
    apply_ffts(*reductions, true);
    reduce(*reductions);
    state.non_finite = scalars_.fetch(*reductions) ? 0 : 1;
  }
  if (non_finite_scalars_ > non_finite_before) state.non_finite = 1;
  state.holds = evaluate(loop.until->values, scalars_.values()).front();
  return state;
}

// The iterations after the last do nothing, so the buffers go back to the slots that they were in then.
LoopState ActionRunner::run_ahead(const Repeat& loop, Index iterations, bool stops_if_non_finite) {
  std::vector<std::vector<Volume*>> slots_after;
  for (Index iteration = 1; iteration <= iterations; ++iteration) {
    execute(loop.body);
    reduce(loop.until.value().reductions.value());
    scalars_.test_on_device(loop, iteration, stops_if_non_finite);
    slots_after.push_back(storage_.slots());
    stopped_ = scalars_.loop_stopped();
  }
  stopped_ = nullptr;
  LoopState state = scalars_.loop_state();
  if (state.stopped == 0) state.passes = static_cast<double>(iterations);
  if (state.passes < static_cast<double>(iterations)) {
    storage_.slots() = slots_after[static_cast<std::size_t>(state.passes) - 1];
    for (Volume* volume : storage_.slots()) {
      const Index mark = volume->mark;  // hoisted fields were computed from the cells as they are
      volume->forget_surroundings();
      volume->mark = mark;
    }
  }
  return state;
}

void ActionRunner::require_finite(const Repeat& loop) {
  for (const FiniteCheck* check : {&plan_.finite_check, &loop.scratch_check}) {
    if (const std::optional<NonFinite> found = find_non_finite(*check)) throw Diverged(*found);
  }
}

void ActionRunner::tally(const Repeat& loop, Index iterations) {
  const auto [entry, is_new] = tally_of_.try_emplace(loop.condition, tallies_.size());
  if (is_new) tallies_.push_back({loop.where});
  LoopTally& counts = tallies_[entry->second];
  ++counts.runs;
  counts.iterations += iterations;
}

// A loop may have run out only in an earlier process.
std::vector<LoopTally> ActionRunner::tallies() const {
  std::vector<LoopTally> all = tallies_;
  std::map<const Term*, std::size_t> places = tally_of_;
  for (const Stages* stages : {&plan_.problem.setup, &plan_.problem.step}) {
    for_each_stage(*stages, [&](const Stage& stage) {
      const auto* loop = std::get_if<Loop>(&stage);
      if (loop == nullptr || !loop->ran_out) return;
      const auto count = static_cast<Index>(scalars_.values()[HostCode::kFirstScalar + *loop->ran_out]);
      if (count == 0) return;
      const auto [entry, is_new] = places.try_emplace(loop->until.get(), all.size());
      if (is_new) all.push_back({loop->where});
      all[entry->second].ran_out = count;
    });
  }
  return all;
}

}  // namespace fp64sim
