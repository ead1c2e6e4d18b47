// The loop: take steps, record, and know when to stop.
#pragma once

#include <functional>

#include "engine/ir/recording.hpp"
#include "engine/loop/pacer.hpp"
#include "engine/loop/recorder.hpp"

namespace fp64sim {

struct LoopSettings {
  Clock clock;
  bool resumed = false;  // the executor holds one of this run's own checkpoints
  int depth = 0;         // the placement's
  std::optional<double> walltime_seconds;
  std::function<void(const Progress&)> show;  // called on all ranks, about once a second
  bool resumed_unrefreshed = false;           // so that checkpoint cannot be the run's last
  bool goes_back = false;                     // afterwards, for a gradient
};

// Takes steps in strides of about a second. Between two strides it records what is due, and sees whether to
// stop. All calls that are not const are collective.
class StepLoop {
 public:
  StepLoop(const Problem& problem, const Recording& recording, const LoopSettings& settings,
           Executor& executor, Recorder& recorder);
  StepLoop(const StepLoop&) = delete;
  StepLoop& operator=(const StepLoop&) = delete;

  void begin();                // comes first, and records the executor's present step
  void run_until(Index step);  // or until the run ends, or has to stop
  void resume();               // after a pause, or after a signal has stopped it
  void report();
  void expect_way_back() { progress_.goes_back = true; }

  void check_finite();  // at most once for each step; the result is in `progress`
  void note_changed_fields();
  void collect_probe_rows();

  const Progress& progress() const { return progress_; }

 private:
  bool running() const { return progress_.status == Status::running; }
  bool is_due(const Cadence& cadence) const { return cadence.is_due(executor_.now()); }
  LoopWatch::Allowance allowance() const;
  void back_up_if_due();
  Index next_stride() const;
  void take_stride(Index most_steps);
  void show_inside(Index step, Index iterations);
  Observation observe();
  void visit(Observation observed, Index steps, double seconds);
  void prepare_shown_fields(const Observation& observed);
  void check_growth(bool is_first, bool is_last);
  bool is_checkpoint_due() const;
  void save(bool in_background);
  void note_checkpoint(Index step, double seconds, double since);  // from when the next interval counts
  void attend_to_files(bool waits);
  void stop();
  void end_for_frames();

  const Problem& problem_;
  const TimeSpan& span_;
  const Recording& recording_;
  const LoopSettings& settings_;
  Executor& executor_;
  Recorder& recorder_;
  Poll polled_;
  Pacer pacer_;
  double last_report_;
  LoopWatch watch_;
  double start_ = 0;  // of the first step
  double backed_up_ = -HUGE_VAL;
  double backup_interval_ = 0;
  bool gave_up_ = false;
  std::optional<FramesFailed> frames_failed_;
  Progress progress_;
  std::optional<Index> checked_step_;
  std::vector<FieldRange> ranges_;  // at that step
  std::optional<Index> saved_step_;
  std::optional<double> saving_since_;  // while that step's checkpoint is being written
};

Pace pace_of(const Problem& problem, const Recording& recording, const LoopSettings& settings);  // collective

// Of the fields in one checkpoint.
double checkpoint_bytes(const Problem& problem);

// Runs from the executor's step until the run ends or has to stop. Collective, with one result on all ranks.
Progress simulate(const Problem& problem, const Recording& recording, const LoopSettings& settings,
                  Executor& executor, Recorder& recorder);

}  // namespace fp64sim
