#include "engine/run/simulation.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/log.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/run/pacer.hpp"
#include "engine/run/signals.hpp"
#include "engine/sweep/rehearsal.hpp"

namespace fp64sim {
namespace {

constexpr double kReportSeconds = 0.9;
// A slow disk, and a shared one that more than a few nodes do not speed up.
constexpr double kAssumedBytesPerSecondAndNode = 200e6;
constexpr Index kAssumedMostNodes = 8;

template <class Work>
double timed(const Work& work) {
  const double start = seconds_since_start();
  work();
  return seconds_since_start() - start;
}

// The largest of each value over the ranks. Every decision rests on these, never on one rank's own clock.
struct Poll {
  int signal;
  double now;
  std::array<double, 2> durations;
};

Poll poll(double first_duration = 0, double second_duration = 0) {
  const auto ticks = [](double seconds) { return static_cast<std::int64_t>(seconds * 1e9); };
  const auto seconds = [](std::int64_t count) { return static_cast<double>(count) * 1e-9; };
  std::array<std::int64_t, 4> values{caught_signal(), ticks(seconds_since_start()), ticks(first_duration),
                                     ticks(second_duration)};
  world::all_reduce(values, world::Combine::max);
  return {static_cast<int>(values[0]), seconds(values[1]), {seconds(values[2]), seconds(values[3])}};
}

Pace pace_of(const Problem& problem, const Recording& recording, const Course& course) {
  const Index nodes = world::all_reduce(world::node_rank() == 0 ? 1 : 0, world::Combine::sum);
  const double rate = kAssumedBytesPerSecondAndNode * static_cast<double>(std::min(nodes, kAssumedMostNodes));
  return {.depth = std::max(course.depth, 1),
          .walltime = course.walltime_seconds,
          .checkpoint_interval = recording.checkpoints.interval_seconds,
          .checkpoint_estimate = checkpoint_bytes(problem) / rate};
}

class Simulation {
 public:
  Simulation(const Problem& problem, const Recording& recording, const Course& course, Executor& executor,
             Recorder& recorder)
      : recording_(recording),
        course_(course),
        executor_(executor),
        recorder_(recorder),
        polled_(poll()),
        pacer_(pace_of(problem, recording, course), polled_.now),
        last_report_(polled_.now) {
    progress_.first_step = course.clock.first_step;
    progress_.step = executor.step();
    progress_.last_step = problem.time.last_step(course.clock);
    progress_.cells = static_cast<double>(product(problem.grid.shape));
    if (course.resumed) saved_step_ = checked_step_ = progress_.step;
  }

  Progress run() {
    const Moment first = observe();
    recorder_.begin(progress_);
    if (!course_.resumed) executor_.sample_probes();
    visit(first, 0, 0);
    const double start = seconds_since_start();
    while (running()) {
      const Index steps = next_stride();
      const double seconds = timed([&] {
        executor_.advance(steps);
        executor_.wait();
      });
      progress_.step += steps;
      progress_.steps_taken += steps;
      progress_.step_seconds = seconds_since_start() - start;
      visit(observe(), steps, seconds);
    }
    report();
    return progress_;
  }

 private:
  bool running() const { return progress_.status == Status::running; }
  bool is_multiple(Index every) const { return progress_.step % every == 0; }

  // Takes the monitors if they are due, and sees whether the run ends here.
  Moment observe() {
    Moment moment;
    moment.step = progress_.step;
    if (progress_.step == progress_.last_step) progress_.status = Status::complete;
    const bool due = is_multiple(recording_.monitors.every);
    if (!recording_.monitors.values.empty() && (due || !running())) moment.monitors = executor_.monitors();
    if (due && progress_.step > progress_.first_step && executor_.stop_condition(moment.monitors)) {
      progress_.status = Status::converged;
    }
    moment.last = !running();
    return moment;
  }

  void visit(const Moment& moment, Index steps, double seconds) {
    polled_ = poll(seconds, timed([&] { recorder_.record(moment, executor_); }));
    if (steps > 0) pacer_.stepped(steps, polled_.durations[0]);
    pacer_.recorded(polled_.durations[1]);

    if (steps == 0 || is_multiple(kFiniteCheckEvery)) check_finite();
    const auto& every = recording_.checkpoints.every;
    if (moment.last || (every && is_multiple(*every)) || pacer_.checkpoint_due(polled_.now)) save();
    if (running() && (polled_.signal != 0 || next_stride() == 0)) {
      save();
      if (running()) interrupt();
    }
    if (running() && polled_.now - last_report_ >= kReportSeconds) {
      report();
      course_.show(progress_);
    }
  }

  void interrupt() {
    progress_.status = Status::interrupted;
    progress_.stopped_by = polled_.signal != 0 ? signal_name(polled_.signal) : "walltime";
  }

  Index next_stride() const {
    const Index step = progress_.step;
    const Monitors& monitors = recording_.monitors;
    const Index record =
        std::min(progress_.last_step, recorder_.next_due(step).value_or(progress_.last_step));
    Index stop = std::min(record, next_multiple(step, kFiniteCheckEvery));
    if (!monitors.values.empty() || monitors.stop_when)
      stop = std::min(stop, next_multiple(step, monitors.every));
    if (const auto& every = recording_.checkpoints.every) stop = std::min(stop, next_multiple(step, *every));
    return pacer_.stride(stop - step, stop == record, polled_.now);
  }

  void check_finite() {
    if (checked_step_ == progress_.step) return;
    checked_step_ = progress_.step;
    recorder_.add_probe_rows(executor_.take_probe_rows());
    progress_.non_finite = executor_.find_non_finite();
    if (progress_.non_finite) progress_.status = Status::diverged;
  }

  void save() {
    check_finite();
    if (progress_.status == Status::diverged || saved_step_ == progress_.step) return;
    saved_step_ = progress_.step;
    polled_ = poll(timed([&] { recorder_.checkpoint(progress_, executor_); }));
    pacer_.checkpointed(polled_.durations[0], polled_.now);
    log::detail(
        fmt::format("wrote the checkpoint of step {} in {:.3f} s", progress_.step, polled_.durations[0]));
  }

  void report() {
    last_report_ = polled_.now;
    recorder_.add_probe_rows(executor_.take_probe_rows());
    recorder_.report(progress_);
  }

  const Recording& recording_;
  const Course& course_;
  Executor& executor_;
  Recorder& recorder_;
  Poll polled_;
  Pacer pacer_;
  double last_report_;
  Progress progress_;
  std::optional<Index> checked_step_;
  std::optional<Index> saved_step_;
};

}  // namespace

double checkpoint_bytes(const Problem& problem) {
  double bytes = 0;
  for (const Field& field : problem.fields) {
    if (!field.scratch) bytes += 8.0 * field.channels * (1 + field.past_levels);
  }
  for (const Index length : problem.grid.shape) bytes *= static_cast<double>(length);
  return bytes;
}

Progress simulate(const Problem& problem, const Recording& recording, const Course& course,
                  Executor& executor, Recorder& recorder) {
  return Simulation(problem, recording, course, executor, recorder).run();
}

}  // namespace fp64sim
