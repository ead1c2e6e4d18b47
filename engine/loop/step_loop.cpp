#include "engine/loop/step_loop.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/core/limits.hpp"
#include "engine/core/log.hpp"
#include "engine/core/timings.hpp"
#include "engine/exec/signals.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/loop/growth_watch.hpp"
#include "engine/parallel/world.hpp"
#include "engine/schedule/dry_run.hpp"

namespace fp64sim {
namespace {

constexpr double kReportSeconds = 0.9;
constexpr double kLongestStrideSeconds = 1.5;  // if its loops turn out slower than foreseen
constexpr double kLeastBackupSeconds = 0.1;    // between two, and at least this many times what one takes:
constexpr double kBackupsInInterval = 30;
constexpr double kSignalGraceSeconds = 1;      // for a step to end in, if it can be undone
constexpr double kLastChanceGraceSeconds = 5;  // if not; well within the 30 that Slurm leaves by default
// A slow disk, and a shared one that more than a few nodes do not speed up.
constexpr double kAssumedBytesPerSecondAndNode = 200e6;
constexpr Index kAssumedMostNodes = 8;

template <class Work>
double timed(const Work& work) {
  const double start = seconds_since_start();
  work();
  return seconds_since_start() - start;
}

}  // namespace

Pace pace_of(const Problem& problem, const Recording& recording, const LoopSettings& settings) {
  const Index nodes = world::all_reduce(world::node_rank() == 0 ? 1 : 0, world::Combine::sum);
  const double rate = kAssumedBytesPerSecondAndNode * static_cast<double>(std::min(nodes, kAssumedMostNodes));
  return {.depth = std::max(settings.depth, 1),
          .walltime = settings.walltime_seconds,
          .checkpoint_interval = recording.checkpoints.interval_seconds,
          .checkpoint_estimate = checkpoint_bytes(problem) / rate};
}

StepLoop::StepLoop(const Problem& problem, const Recording& recording, const LoopSettings& settings,
                   Executor& executor, Recorder& recorder)
    : problem_(problem),
      span_(problem.time),
      recording_(recording),
      settings_(settings),
      executor_(executor),
      recorder_(recorder),
      polled_(poll()),
      pacer_(pace_of(problem, recording, settings), polled_.now),
      last_report_(polled_.now),
      watch_([this](std::optional<Index> step, Index iterations) { show_inside(step.value(), iterations); }) {
  progress_.first_step = settings.clock.first_step;
  progress_.step = executor.step();
  progress_.last_step = problem.time.last_step(settings.clock);
  progress_.first_time = settings.clock.first_time;
  progress_.time = executor.now().time;
  progress_.end_time = problem.time.end;
  progress_.goes_back = settings.goes_back;
  progress_.cells = static_cast<double>(product(problem.grid.shape));
  progress_.loops = executor.loop_tallies();
  if (settings.resumed) checked_step_ = progress_.step;
  if (settings.resumed && !settings.resumed_unrefreshed) saved_step_ = progress_.step;
}

void StepLoop::begin() {
  settings_.resumed ? executor_.resume_probes() : executor_.sample_probes();
  const Observation first = observe();
  {
    const timings::Scope charged(timings::kOtherFiles);
    recorder_.begin(progress_);
  }
  visit(first, 0, 0);
}

void StepLoop::resume() {
  if (progress_.status == Status::interrupted) progress_.status = Status::running;
  gave_up_ = false;
  watch_.forget_signal();
  polled_ = poll();
  last_report_ = polled_.now;
}

void StepLoop::run_until(Index step) {
  start_ = seconds_since_start() - progress_.step_seconds;
  while (running() && progress_.step < step) {
    const Index before = progress_.step;
    const double seconds = timed([&] { take_stride(step - before); });
    progress_.step_seconds = seconds_since_start() - start_;
    if (running() && progress_.step > before) visit(observe(), progress_.step - before, seconds);
    if (running() && gave_up_) stop();
    if (frames_failed_) end_for_frames();
  }
}

void StepLoop::note_changed_fields() {
  checked_step_.reset();
  backed_up_ = -HUGE_VAL;
}

void StepLoop::collect_probe_rows() {
  const timings::Scope charged(timings::kOtherFiles);
  recorder_.add_probe_rows(executor_.take_probe_rows());
}

// A step can be given up as soon as the time for a checkpoint is reached, if it can be undone. Otherwise it
// goes on for as long as the job can, since the steps after the newest checkpoint would be lost with it.
LoopWatch::Allowance StepLoop::allowance() const {
  const double now = polled_.now;
  LoopWatch::Allowance allowed{now + std::min(pacer_.seconds_left(now), kLongestStrideSeconds),
                               latest_to_leave(settings_.walltime_seconds),
                               std::max(kLastChanceGraceSeconds, 2 * pacer_.step_seconds())};
  if (!executor_.has_backup()) return allowed;
  allowed.end_stride = std::min(allowed.end_stride, backed_up_ + backup_interval_);
  allowed.after_signal = kSignalGraceSeconds;
  if (progress_.steps_taken > 0) allowed.give_up = now + pacer_.seconds_left(now) - backup_interval_;
  return allowed;
}

// Undoing a step takes the whole ones since the backup again, so backups come often enough to bound that.
void StepLoop::back_up_if_due() {
  if (!executor_.has_backup() || polled_.now < backed_up_ + backup_interval_) return;
  const timings::Scope charged(timings::kBackups);
  polled_ = poll(timed([&] {
    executor_.back_up();
    executor_.wait();
  }));
  backed_up_ = polled_.now;
  backup_interval_ = std::max(kLeastBackupSeconds, kBackupsInInterval * polled_.durations[0]);
}

void StepLoop::take_stride(Index most_steps) {
  const Index steps = std::min(next_stride(), most_steps);
  back_up_if_due();
  watch_.begin_stride(allowance());
  try {
    executor_.advance(steps, &watch_);
  } catch (const Diverged& divergence) {
    progress_.status = Status::diverged;
    progress_.non_finite = divergence.found;
  } catch (const Breakdown& breakdown) {
    progress_.status = Status::diverged;
    progress_.breakdown = breakdown;
  } catch (const FramesFailed& failure) {
    frames_failed_ = failure;
  } catch (const AgreedError& error) {
    const bool has_a_use =
        poll().signal != 0 || progress_.steps_taken > 0 || executor_.step() > progress_.step;
    if (error.kind() != ErrorKind::interrupted || !executor_.has_backup() || !has_a_use) throw;
    log::notice(fmt::format("{}; going back to step {}", error.what(), executor_.step()));
    executor_.undo_broken_step();
    gave_up_ = true;
  }
  executor_.wait();
  progress_.steps_taken += executor_.step() - progress_.step;
  progress_.time_taken += executor_.now().time - progress_.time;
  progress_.step = executor_.step() + (progress_.non_finite ? 1 : 0);
  progress_.time = span_.varies ? executor_.now().time : settings_.clock.time_at(progress_.step);
  progress_.loops = executor_.loop_tallies();
  if (executor_.steps_until_probes_are_full() == 0) collect_probe_rows();
}

void StepLoop::show_inside(Index step, Index iterations) {
  attend_to_files(false);
  Progress shown = progress_;
  shown.steps_taken += step - 1 - shown.step;
  shown.step = step - 1;
  shown.time_taken += executor_.now().time - shown.time;
  shown.time = executor_.now().time;
  shown.iterations = iterations;
  shown.step_seconds = seconds_since_start() - start_;
  settings_.show(shown);
}

// Takes the monitors and the profiles if they are due, and sees whether the run ends here.
Observation StepLoop::observe() {
  Observation observed;
  observed.now = executor_.now();
  if (span_.is_end(settings_.clock, observed.now)) {
    progress_.status = Status::complete;
    progress_.last_step = progress_.step;
    executor_.sample_closing_probes();  // before the monitors, which may read a misfit
  }
  const bool due = is_due(recording_.monitors.every);
  if (!recording_.monitors.values.empty() && (due || !running())) observed.monitors = executor_.monitors();
  if (due && progress_.step > progress_.first_step && executor_.stop_condition(observed.monitors)) {
    if (running()) executor_.sample_closing_probes();
    progress_.status = Status::converged;
  }
  observed.last = !running();
  observed.profiles = executor_.profiles(observed.last);
  return observed;
}

void StepLoop::visit(Observation observed, Index steps, double seconds) {
  observed.in_background = steps > 0 && !observed.last && pacer_.allows_background(polled_.now);
  attend_to_files(!observed.in_background);
  const auto record = [&] {
    const bool shows_fields = recorder_.next_due(progress_.step).has_value();
    const timings::Scope charged(shows_fields ? timings::kSnapshots : timings::kOtherFiles);
    if (shows_fields) prepare_shown_fields(observed);
    recorder_.record(observed, executor_);
  };
  polled_ = poll(seconds, timed(record));
  if (steps > 0) pacer_.stepped(steps, polled_.durations[0]);
  pacer_.recorded(polled_.durations[1]);

  if (steps == 0 || is_due(kFiniteCheckEvery) || observed.last) check_growth(steps == 0, observed.last);
  if (observed.last || is_checkpoint_due())
    save(observed.in_background && polled_.signal == 0 && pacer_.allows_background_checkpoint(polled_.now));
  pacer_.set_writing(recorder_.is_writing());
  if (running() && (polled_.signal != 0 || next_stride() == 0)) stop();
  if (running() && polled_.now - last_report_ >= kReportSeconds) {
    report();
    settings_.show(progress_);
  }
}

void StepLoop::prepare_shown_fields(const Observation& observed) {
  std::vector<int> shown;
  const auto add = [&](const auto& series) {
    if (series && (observed.last || is_due(series->every)))
      shown.insert(shown.end(), series->fields.begin(), series->fields.end());
  };
  add(recording_.snapshots);
  add(recording_.images);
  if (std::ranges::any_of(shown, [&](int field) { return is_refreshed(problem_, field); }))
    executor_.refresh();
  executor_.compute_defines(shown);
}

void StepLoop::check_growth(bool is_first, bool is_last) {
  const timings::Scope charged(timings::kChecks);
  check_finite();
  if (progress_.status == Status::diverged) return;
  if (is_first) {
    if (!settings_.resumed) note_first_ranges(problem_, executor_, ranges_);
    if (!knows_earlier_ranges(problem_, executor_))
      note_first_ranges(problem_, executor_, executor_.survey().ranges);
    return;
  }
  progress_.breakdown =
      find_numerical_growth(problem_, executor_, ranges_, is_due(kFiniteCheckEvery), is_last);
  if (progress_.breakdown) progress_.status = Status::diverged;
}

bool StepLoop::is_checkpoint_due() const {
  const auto& every = recording_.checkpoints.every;
  return (every && is_due(*every)) || (!saving_since_ && pacer_.checkpoint_due(polled_.now));
}

void StepLoop::stop() {
  save(false);
  if (!running()) return;
  polled_ = poll();
  progress_.status = Status::interrupted;
  progress_.stopped_by = polled_.signal != 0 ? signal_name(polled_.signal) : "walltime";
}

// The state is whole, so the run can go on from here once the file is mended.
void StepLoop::end_for_frames() {
  const FramesFailed failure = std::exchange(frames_failed_, std::nullopt).value();
  if (!running()) return;
  save(false);
  attend_to_files(true);
  if (!running()) return;
  if (failure.kind() == ErrorKind::diverged) {
    progress_.status = Status::diverged;
    progress_.breakdown = failure;
    return;
  }
  report();
  throw FramesFailed(failure);
}

Index StepLoop::next_stride() const {
  const Index step = progress_.step;
  const Index last_step = progress_.last_step.value_or(limits::kSteps);
  const Index record = std::min(last_step, recorder_.next_due(step).value_or(last_step));
  Index stop = std::min(record, Cadence(kFiniteCheckEvery).next_step(step));
  if (!recording_.monitors.values.empty()) stop = std::min(stop, recording_.monitors.every.next_step(step));
  for (const Profile& profile : recording_.monitors.profiles)
    stop = std::min(stop, profile.every.next_step(step));
  if (const auto& every = recording_.checkpoints.every) stop = std::min(stop, every->next_step(step));
  stop = std::min(stop, step + std::max<Index>(executor_.steps_until_probes_are_full(), 1));
  return pacer_.stride(stop - step, stop == record, polled_.now);
}

void StepLoop::check_finite() {
  if (checked_step_ == progress_.step) return;
  checked_step_ = progress_.step;
  collect_probe_rows();
  const timings::Scope charged(timings::kChecks);
  Survey found = executor_.survey();
  progress_.non_finite = found.non_finite;
  ranges_ = std::move(found.ranges);
  if (!progress_.non_finite) progress_.breakdown = executor_.find_non_finite_scalar();
  if (progress_.non_finite || progress_.breakdown) progress_.status = Status::diverged;
}

void StepLoop::save(bool in_background) {
  check_finite();
  if (progress_.status == Status::diverged || saved_step_ == progress_.step) return;
  if (!in_background) attend_to_files(true);
  const timings::Scope charged(timings::kCheckpoints);
  timings::count_call(timings::kCheckpoints);
  saved_step_ = progress_.step;
  const auto write = in_background ? &Recorder::begin_checkpoint : &Recorder::checkpoint;
  polled_ = poll(timed([&] {
    if (!gave_up_) executor_.refresh();  // where there was no time to finish a step, there is none for this
    std::invoke(write, recorder_, progress_, executor_);
  }));
  if (recorder_.is_writing()) {
    saving_since_ = polled_.now;
    log::detail(fmt::format("paused for {:.3f} s to copy step {}", polled_.durations[0], progress_.step));
  } else {
    note_checkpoint(progress_.step, polled_.durations[0], polled_.now);
  }
}

void StepLoop::note_checkpoint(Index step, double seconds, double since) {
  pacer_.checkpointed(seconds, since);
  log::detail(fmt::format("wrote the checkpoint of step {} in {:.3f} s", step, seconds));
  if (step == saved_step_) saving_since_.reset();
}

void StepLoop::attend_to_files(bool waits) {
  if (!recorder_.is_writing()) return;
  const timings::Scope charged(saving_since_ ? timings::kCheckpoints : timings::kSnapshots);
  for (const Written& file : recorder_.attend(progress_, waits)) {
    const double seconds = poll(file.seconds).durations[0];
    if (file.is_checkpoint) {
      note_checkpoint(file.step, seconds, saving_since_.value());
    } else {
      pacer_.recorded(seconds);
    }
  }
}

void StepLoop::report() {
  const timings::Scope charged(timings::kOtherFiles);
  last_report_ = polled_.now;
  if (!running()) attend_to_files(true);
  collect_probe_rows();
  recorder_.report(progress_);
}

double checkpoint_bytes(const Problem& problem) {
  double bytes = 0;
  for (const Field& field : problem.fields) {
    if (!field.scratch) bytes += 8.0 * field.channels * (1 + field.past_levels);
  }
  for (const int field : problem.refresh.fields) bytes += 8.0 * problem.fields[field].channels;
  for (const Index length : problem.grid.shape) bytes *= static_cast<double>(length);
  return bytes;
}

Progress simulate(const Problem& problem, const Recording& recording, const LoopSettings& settings,
                  Executor& executor, Recorder& recorder) {
  const timings::Scope charged(timings::kScheduling);
  StepLoop loop(problem, recording, settings, executor, recorder);
  loop.begin();
  loop.run_until(limits::kSteps);
  loop.report();
  return loop.progress();
}

}  // namespace fp64sim
