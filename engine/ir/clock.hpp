// Steps and their times: where a run is, where it ends, and when a record is due.
#pragma once

#include <optional>

#include "engine/ir/term.hpp"

namespace fp64sim {

// Where a run is, between two steps.
struct Instant {
  Index step = 0;
  double time = 0;
  double dt = 0;  // if it varies: that of the step just taken, and 0 at step 0
  double previous_time = 0;
  bool is_shortened = false;  // the step was changed to land on the end
};

// Maps step numbers to times. A run that was restarted from another has its own first step and time.
struct Clock {
  double dt = 1;  // 0 if it varies; the clock then knows the first step's time alone
  Index first_step = 0;
  double first_time = 0;

  double time_at(Index step) const { return first_time + static_cast<double>(step - first_step) * dt; }
  Instant at(Index step) const { return {step, time_at(step), dt, time_at(step - 1)}; }
};

struct TimeSpan {
  double dt = 1;               // 0 if it varies
  std::optional<Index> steps;  // or else `end`
  double end = 0;
  Position where;  // of `steps` or `end`
  bool varies = false;
  TermPtr formula{};  // of a dt that varies; the same in every cell
  Position dt_where{};

  std::optional<Index> last_step(const Clock& clock) const;  // none if it shows only on the way
  bool is_end(const Clock& clock, const Instant& now) const;
  bool is_past_end(const Clock& clock, const Instant& now) const;

  // After a varying step of at most `wanted`.
  Instant after(const Instant& now, double wanted) const;
};

// When a record is due: at the multiples of a step, or at the first step that reaches each multiple of a
// time.
struct Cadence {
  Cadence(Index every = 1) : steps(every) {}
  Cadence(double every_time, const TimeSpan& span);

  bool is_due(const Instant& now) const;
  bool is_due_by_time(const Instant& now) const { return time > 0 && is_due(now); }
  // The first step after `step` that is due by its number; limits::kSteps if none is.
  Index next_step(Index step) const;
  // Of the latest record that was due, counting from 0 at step 0. With a varying dt and a time, it holds only
  // while no step passes two multiples.
  Index number_at(const Instant& now, const TimeSpan& span) const;
  bool operator==(const Cadence&) const = default;

  Index steps;  // with a time: about how many lie between two records, or 1 if that cannot be known
  double time = 0;
  double slack = 0;  // by which a time may miss a multiple
};

}  // namespace fp64sim
