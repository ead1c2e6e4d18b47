#include "engine/loop/pacer.hpp"

#include <algorithm>
#include <cmath>

namespace fp64sim {
namespace {

constexpr double kPollSeconds = 1;
constexpr double kPollSecondsWhileWriting = 0.1;  // a file gets its name only between two strides
constexpr double kNegligibleShare = 0.05;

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

// A mere estimate must not use up the whole job.
double Pacer::checkpoint_seconds() const {
  return longest_checkpoint_.value_or(
      std::min(pace_.checkpoint_estimate, pace_.walltime.value_or(HUGE_VAL) / 2));
}

// Where sweeps are long, a file would wait for its name far longer than the run would wait for the file. Near
// the walltime, the last checkpoint must not have to queue behind others.
bool Pacer::allows_background(double now) const {
  const double sweep = step_seconds() * pace_.depth;
  const double files = checkpoint_seconds() + 2 * longest_record_;
  if (sweep > kPollSeconds && files < kNegligibleShare * sweep) return false;
  return seconds_left(now) > files + 2 * std::max(sweep, kPollSeconds);
}

// One that turned out slow would leave no time for another, so the first is timed while the steps wait.
bool Pacer::allows_background_checkpoint(double now) const {
  return allows_background(now) && (!pace_.walltime || longest_checkpoint_);
}

double Pacer::seconds_left(double now) const {
  if (!pace_.walltime) return HUGE_VAL;
  const double walltime = *pace_.walltime;
  const double checkpoint = checkpoint_seconds();
  const double slack = std::min(0.08 * walltime, 60 + checkpoint);  // for a busy disk, and for leaving
  return walltime - checkpoint - slack - now;
}

Index Pacer::stride(Index distance, bool records_there, double now) const {
  // The first stride is always taken, so that a job that requeues itself gets somewhere.
  if (!step_seconds_) return std::min<Index>(distance, pace_.walltime ? 1 : pace_.depth);

  const auto steps_in = [&](double seconds) {
    return static_cast<Index>(std::clamp(seconds / *step_seconds_, 0.0, 1e15));
  };
  const double poll = std::min(writing_ ? kPollSecondsWhileWriting : kPollSeconds,
                               pace_.checkpoint_interval.value_or(kPollSeconds));
  Index steps = std::max<Index>(steps_in(poll) / pace_.depth, 1) * pace_.depth;
  if (distance <= steps + steps / 2) steps = distance;

  const double left = seconds_left(now);
  if (records_there && steps_in(left - longest_record_) < distance) steps = std::min(steps, distance - 1);
  // Half of what fits, in case the steps slow down.
  return std::min(steps, ceil_div(steps_in(left), 2));
}

}  // namespace fp64sim
