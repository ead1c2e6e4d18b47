#include "engine/run/pacer.hpp"

#include <algorithm>
#include <cmath>

namespace fp64sim {
namespace {

constexpr double kPollSeconds = 1;

}  // namespace

Pacer::Pacer(const Pace& pace, double now) : pace_(pace), last_checkpoint_(now) {}

void Pacer::stepped(Index steps, double seconds) {
  step_seconds_ = std::max(seconds / static_cast<double>(steps), 1e-9);
}

void Pacer::recorded(double seconds) { longest_record_ = std::max(longest_record_, seconds); }

void Pacer::checkpointed(double seconds, double now) {
  longest_checkpoint_ = std::max(longest_checkpoint_.value_or(0), seconds);
  last_checkpoint_ = now;
}

bool Pacer::checkpoint_due(double now) const {
  return pace_.checkpoint_interval && now - last_checkpoint_ >= *pace_.checkpoint_interval;
}

double Pacer::seconds_left(double now) const {
  if (!pace_.walltime) return HUGE_VAL;
  const double walltime = *pace_.walltime;
  // A mere estimate must not use up the whole job.
  const double checkpoint = longest_checkpoint_.value_or(std::min(pace_.checkpoint_estimate, walltime / 2));
  const double slack = std::min(0.08 * walltime, 60 + checkpoint);  // for a busy disk, and for leaving
  return walltime - checkpoint - slack - now;
}

Index Pacer::stride(Index distance, bool records_there, double now) const {
  // The first stride is always taken, so that a job that requeues itself gets somewhere.
  if (!step_seconds_) return std::min<Index>(distance, pace_.walltime ? 1 : pace_.depth);

  const auto steps_in = [&](double seconds) {
    return static_cast<Index>(std::clamp(seconds / *step_seconds_, 0.0, 1e15));
  };
  const double poll = std::min(kPollSeconds, pace_.checkpoint_interval.value_or(kPollSeconds));
  Index steps = std::max<Index>(steps_in(poll) / pace_.depth, 1) * pace_.depth;
  if (distance <= steps + steps / 2) steps = distance;

  const double left = seconds_left(now);
  if (records_there && steps_in(left - longest_record_) < distance) steps = std::min(steps, distance - 1);
  // Half of what fits, in case the steps slow down.
  return std::min(steps, ceil_div(steps_in(left), 2));
}

}  // namespace fp64sim
