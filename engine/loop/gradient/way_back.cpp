#include "engine/loop/gradient/way_back.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/timings.hpp"
#include "engine/exec/points/point_cotangents.hpp"
#include "engine/exec/signals.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/schedule/dry_run.hpp"

namespace fp64sim {
namespace {

constexpr double kShowEverySeconds = 0.9;
constexpr double kStrideSeconds = 1.5;  // at most, if its loops turn out slower than foreseen
constexpr double kGraceSeconds = 5;     // after a signal, for a step to end in
// A job can then take back all the steps between two states that are in files.
constexpr double kStatesInAJob = 4;

}  // namespace

double evaluate_objective(Executor& executor, LoopWatch* watch) {
  GridRuntime& grid = executor.grid();
  const Gradient& gradient = grid.plan.problem.gradient.value();
  executor.move_to(executor.now());
  executor.observations().settle(grid.sweep.value(), executor.now());
  grid.runner.value().run(grid.plan.routines[Gradient::objective], watch, false);
  grid.sweep.value().run();
  return gradient.has_objective ? executor.scalar(gradient.value) : 0;
}

WayBack::WayBack(Executor& executor, History& history, const LoopSettings& settings, Progress progress,
                 WayBackStore* store)
    : executor_(executor),
      grid_(executor.grid()),
      gradient_(grid_.plan.problem.gradient.value()),
      history_(history),
      settings_(settings),
      store_(store),
      progress_(std::move(progress)),
      end_(executor.now()),
      polled_(poll()),
      pacer_(pace_of(grid_.plan.problem, grid_.plan.recording, settings), polled_.now),
      watch_([this](std::optional<Index>, Index) { settings_.show(progress_); }),
      start_(seconds_since_start()),
      last_report_(polled_.now),
      last_state_saved_(polled_.now),
      last_finite_(progress_.step + 1) {
  progress_.back = {.step = progress_.step};
  if (store == nullptr) return;
  // A misfit that the run lacks has to be summed from the first row.
  history.load_between = [this](Index after, Index before) {
    return (standing_ || executor_.observations().are_whole(end_)) &&
           store_->load_state_between(after, before, executor_);
  };
}

Progress WayBack::run(const std::function<void()>& give) {
  const timings::Scope timed(timings::kWayBack);
  give_ = give;
  history_.end_run();
  begin();
  if (store_ != nullptr && !(standing_ = store_->load(executor_))) begin();  // it may have loaded a part
  if (standing_) {
    saved_step_ = progress_.back->step = standing_->step;
    if (are_carried_values_finite(executor_)) last_finite_ = standing_->step;
  } else if (!executor_.observations().are_whole(executor_.now())) {
    history_.forget();
    is_at_end_ = false;
  }
  std::optional<AgreedError> failure;
  try {
    if (!travel()) return progress_;
  } catch (const AgreedError& error) {
    if (error.kind() != ErrorKind::diverged || !standing_) throw;
    failure = error;
  }
  if (failure || !are_results_finite(executor_)) find_the_line(failure);
  progress_.back->objective = standing_.value().objective;
  return progress_;
}

void WayBack::begin() {
  executor_.move_to(executor_.now());
  executor_.clear_weight_sums();
  executor_.point_cotangents().begin();
  grid_.runner.value().run(grid_.plan.routines[Gradient::clear], nullptr, false);
  grid_.sweep.value().run();
}

// The same way again, with a close look from where the values stopped being finite.
void WayBack::find_the_line(const std::optional<AgreedError>& failure) {
  is_searching_ = true;
  standing_.reset();
  is_at_end_ = false;
  goes_back_ = false;
  history_.forget();
  begin();
  try {
    travel();
  } catch (const AgreedError& error) {
    if (error.kind() == ErrorKind::diverged && !failure) throw;
    if (error.kind() == ErrorKind::diverged && blame_)
      blame_->after_failure(standing_ ? standing_->step : progress_.step);
  }
  if (failure && !failure->place().empty()) {
    throw AgreedError(ErrorKind::diverged,
                      fmt::format("{}\n  this was on the way back of the gradient", failure->what()),
                      Error::Parts{failure->place(), failure->cause(), failure->hint()});
  }
  throw non_finite_gradient(gradient_.where, "");
}

// False if it had to stop.
bool WayBack::travel() {
  while (!standing_ || standing_->step > 0) {
    const Index depth = std::max(settings_.depth, 1);
    const Index steps =
        std::max<Index>(pacer_.stride(round_up(kFiniteCheckEvery, depth), false, polled_.now), 1);
    const Index from = standing_ ? standing_->step : progress_.step + 1;
    const double begun = seconds_since_start();
    const Index before = progress_.back->steps_taken + progress_.back->steps_repeated;
    take_stride(steps);
    if (!is_searching_ && standing_ && standing_->step < from && are_carried_values_finite(executor_))
      last_finite_ = standing_->step;
    executor_.wait();
    if (!attend(seconds_since_start() - begun,
                progress_.back->steps_taken + progress_.back->steps_repeated - before))
      return false;
  }
  arrive();
  return true;
}

void WayBack::take_stride(Index most_steps) {
  watch_.begin_stride({polled_.now + std::min(pacer_.seconds_left(polled_.now), kStrideSeconds),
                       latest_to_leave(settings_.walltime_seconds),
                       std::max(kGraceSeconds, 2 * pacer_.step_seconds())});
  for (Index taken = 0; taken < most_steps && !watch_.ends_stride(); ++taken) {
    if (!standing_ && (is_at_end_ || progress_.step == 0)) turn();
    const Index end = standing_ ? standing_->step : progress_.step;
    if (end == 0) break;
    if (standing_ && history_.has_taped(end)) {
      step_back();
      continue;
    }
    goes_back_ = false;
    history_.work_towards(end, watch_);
    ++progress_.back->steps_repeated;
    is_at_end_ = executor_.step() == progress_.step;
    if (is_at_end_) sample_closing_rows();
  }
  grid_.sweep.value().run();
}

void WayBack::sample_closing_rows() {
  executor_.observations().sample_again(grid_.sweep.value(), executor_.now(), grid_.scalars.values(), true);
}

void WayBack::run_back(Gradient::Routine routine) {
  const Index step = standing_.value().step;
  const Index place = routine == Gradient::objective_back ? step + 1 : step;
  if (is_searching_ && !blame_ && place <= last_finite_) blame_.emplace(executor_);
  grid_.runner.value().run(grid_.plan.routines[routine], &watch_, false);
  if (blame_) blame_->after_routine(step);
}

void WayBack::turn() {
  executor_.point_cotangents().add_shares_of_sources(grid_.sweep.value());
  grid_.sweep.value().run();
  if (give_) give_();
  double objective = 0;
  history_.tape_stretch([&] { objective = evaluate_objective(executor_, &watch_); });
  if (!std::isfinite(objective)) {
    throw Breakdown(gradient_.where,
                    fmt::format("the objective is NaN or infinite at step {}", progress_.step),
                    "look for a division by zero, or the root or the logarithm of a negative number");
  }
  standing_ = {progress_.step, objective};
  run_back(Gradient::objective_back);
}

void WayBack::step_back() {
  Sweep& sweep = grid_.sweep.value();
  if (!std::exchange(goes_back_, true)) sweep.turn(true);
  const Tape::Step step = grid_.tape.value().reopen_step();
  grid_.scalars.set_clock(step.begin.time, step.begin.step, step.end.dt);
  executor_.point_cotangents().add_rows(sweep, step.end, step.end.step == progress_.step);
  executor_.point_cotangents().sample_amounts(sweep, step.end);
  watch_.begin_step(step.end.step);
  run_back(Gradient::step_back);
  sweep.end_stages();
  sweep.next_step();
  standing_.value().step = step.begin.step;
  ++progress_.back->steps_taken;
}

void WayBack::arrive() {
  history_.forget();
  grid_.sweep.value().turn(false);
  history_.tape_stretch([&] { executor_.start_again(&watch_); });
  if (progress_.step == 0) sample_closing_rows();
  executor_.point_cotangents().add_rows(grid_.sweep.value(), executor_.now(), progress_.step == 0);
  run_back(Gradient::setup_back);
  grid_.sweep.value().run();
}

// Between two strides. False if it has to stop.
bool WayBack::attend(double seconds, Index steps) {
  polled_ = poll(seconds);
  if (steps > 0) pacer_.stepped(steps, polled_.durations[0]);
  Progress::Back& back = progress_.back.value();
  if (standing_ && !is_searching_) back.step = standing_->step;
  back.seconds = seconds_since_start() - start_;
  if (standing_ && standing_->step == 0) return true;

  const bool stops = polled_.signal != 0 || pacer_.stride(1, false, polled_.now) == 0;
  if (history_.steps_under_way().value_or(0) <= steps) last_state_saved_ = polled_.now - polled_.durations[0];
  if (store_ != nullptr && !is_searching_) {
    const double interval = std::min(grid_.plan.recording.checkpoints.interval_seconds.value_or(HUGE_VAL),
                                     settings_.walltime_seconds.value_or(HUGE_VAL) / kStatesInAJob);
    const bool is_stuck = stops && back.steps_taken == 0;
    if (standing_ && history_.steps_under_way() &&
        (is_stuck || polled_.now - last_state_saved_ >= interval)) {
      store_->save_state(executor_);
      last_state_saved_ = (polled_ = poll()).now;
    }
    if (stops || pacer_.checkpoint_due(polled_.now)) save();
  }
  if (stops) {
    const std::string cause = polled_.signal != 0 ? signal_name(polled_.signal) : "walltime";
    if (!standing_ && !is_searching_)
      throw AgreedError(ErrorKind::interrupted, fmt::format("stopped by {} while it summed a misfit", cause));
    progress_.status = Status::interrupted;
    progress_.stopped_by = cause;
    return false;
  }
  if (polled_.now - last_report_ >= kShowEverySeconds) {
    last_report_ = polled_.now;
    settings_.show(progress_);
  }
  return true;
}

void WayBack::save() {
  if (!standing_ || saved_step_ == standing_->step) return;
  const timings::Scope timed(timings::kCheckpoints);
  const double begun = seconds_since_start();
  store_->save(*standing_, executor_);
  saved_step_ = standing_->step;
  polled_ = poll(seconds_since_start() - begun);
  pacer_.checkpointed(polled_.durations[0], polled_.now);
}

}  // namespace fp64sim
