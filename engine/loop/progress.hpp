// Where a run stands, and how that is shown.
#pragma once

#include <optional>
#include <string>

#include "engine/exec/executor.hpp"

namespace fp64sim {

enum class Status { running, complete, converged, interrupted, diverged, failed };

std::string_view status_name(Status status);
inline bool is_finished(Status status) { return status == Status::complete || status == Status::converged; }

struct Progress {
  Status status = Status::running;
  Index first_step = 0;  // of the whole run
  Index step = 0;
  std::optional<Index> last_step;  // none until it is known
  double first_time = 0;
  double time = 0;
  double end_time = 0;    // while the last step is not known
  double time_taken = 0;  // by this process's steps
  double cells = 0;
  Index steps_taken = 0;  // by this process
  double step_seconds = 0;
  std::string stopped_by;               // if interrupted: "walltime" or a signal's name
  std::optional<NonFinite> non_finite;  // if diverged
  std::optional<Error> breakdown;       // if diverged for another cause
  std::vector<LoopTally> loops;
  Index iterations = 0;  // that the loops of the next step have taken, if it has begun

  // A gradient's way back, which begins once the run is finished.
  struct Back {
    Index step = 0;         // that it has come to
    Index steps_taken = 0;  // these three are this process's
    Index steps_repeated = 0;
    double seconds = 0;
    std::optional<double> objective{};  // once it is over
  };
  bool goes_back = false;
  std::optional<Back> back;

  double points_per_second() const;
  double fraction_done() const;  // of both ways
  Status whole_status() const;   // `running` until the way back is over too
};

// "step 250 of 1000 (25%), 1.2 Gpoints/s, 3 min 20 s left", or "step 250, t = 0.5 of 2 (25%), ..."
std::string progress_line(const Progress& progress);

// The same behind a bar, in fewer than `columns` characters.
std::string progress_bar(const Progress& progress, int columns);

}  // namespace fp64sim
