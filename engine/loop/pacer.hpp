// Turns seconds into steps. It reads no clock: ranks that give it the same times get the same answers.
#pragma once

#include <optional>

#include "engine/core/box.hpp"

namespace fp64sim {

struct Pace {
  int depth = 1;                   // steps per sweep, which are quickest taken together
  std::optional<double> walltime;  // all times are seconds, and count from the start of the process
  std::optional<double> checkpoint_interval;
  double checkpoint_estimate = 0;  // until one has been timed
};

class Pacer {
 public:
  Pacer(const Pace& pace, double now);

  void stepped(Index steps, double seconds);
  void recorded(double seconds);
  void checkpointed(double seconds, double now);

  bool checkpoint_due(double now) const;

  // Whether files may be, or go on being, written while steps are taken.
  bool allows_background(double now) const;
  bool allows_background_checkpoint(double now) const;
  void set_writing(bool writing) { writing_ = writing; }  // which makes the strides short

  // How many steps to take before looking up again, when the next stop is `distance` steps away and may
  // write the fields. 0 if the walltime leaves room for a checkpoint only.
  Index stride(Index distance, bool records_there, double now) const;

  double step_seconds() const { return step_seconds_.value_or(0); }
  // For steps, with the time for a checkpoint kept back.
  double seconds_left(double now) const;

 private:
  double checkpoint_seconds() const;

  Pace pace_;
  double last_checkpoint_;
  std::optional<double> step_seconds_;
  std::optional<double> longest_checkpoint_;
  double longest_record_ = 0;
  bool writing_ = false;
};

}  // namespace fp64sim
