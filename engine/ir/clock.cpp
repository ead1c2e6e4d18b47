#include "engine/ir/clock.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/core/limits.hpp"

namespace fp64sim {
namespace {

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
constexpr double kRoundings = 4 * kEpsilon;  // of a time that a few operations gave
constexpr double kLeastSlack = 1e-9;         // in steps

double multiples_reached(const Cadence& cadence, double time) {
  return std::floor((time + std::max(cadence.slack, kRoundings * time)) / cadence.time);
}

}  // namespace

// `end`, the first time and `dt` have each been rounded, so a count that is whole but for that is taken as
// whole. The error grows with the count.
std::optional<Index> TimeSpan::last_step(const Clock& clock) const {
  if (steps || varies) return steps;
  constexpr double kMost = 0x1p62;
  const double count = std::clamp((end - clock.first_time) / dt, -kMost, kMost);
  const double slack = std::max(kLeastSlack, kRoundings * std::max(end, std::abs(clock.first_time)) / dt);
  const double nearest = std::round(count);
  return clock.first_step +
         static_cast<Index>(std::abs(count - nearest) <= slack ? nearest : std::ceil(count));
}

bool TimeSpan::is_end(const Clock& clock, const Instant& now) const {
  const std::optional<Index> last = last_step(clock);
  return last ? now.step >= *last : now.time >= end - kRoundings * end;
}

bool TimeSpan::is_past_end(const Clock& clock, const Instant& now) const {
  const std::optional<Index> last = last_step(clock);
  return last ? now.step > *last : now.time > end + kRoundings * end;
}

// The time has been rounded once in each step. A step that misses the end only by that is stretched, so that
// no sliver of a step follows it.
Instant TimeSpan::after(const Instant& now, double wanted) const {
  constexpr double kMostSlack = 1e-6;
  Instant next{now.step + 1, now.time + wanted, wanted};
  const double rounding = static_cast<double>(next.step) * kEpsilon * end;
  const double slack =
      std::max(kRoundings * end, std::clamp(rounding, kLeastSlack * wanted, kMostSlack * wanted));
  if (!steps && next.time != end && next.time >= end - slack)
    next = {next.step, end, end - now.time, 0, true};
  next.previous_time = next.time - next.dt;  // as a checkpoint gives it
  return next;
}

// With a varying dt the slack is a share of the interval, since two steps must agree on where a multiple
// lies.
Cadence::Cadence(double every_time, const TimeSpan& span)
    : steps(span.varies ? 1
                        : static_cast<Index>(std::clamp(std::round(every_time / span.dt), 1.0,
                                                        static_cast<double>(limits::kSteps)))),
      time(every_time),
      slack(kLeastSlack * (span.varies ? every_time : span.dt)) {}

bool Cadence::is_due(const Instant& now) const {
  if (time == 0) return now.step % steps == 0;
  return now.step == 0 || now.dt >= 2 * time ||
         multiples_reached(*this, now.time) > multiples_reached(*this, now.previous_time);
}

Index Cadence::number_at(const Instant& now, const TimeSpan& span) const {
  if (time == 0) return now.step / steps;
  const auto most = static_cast<double>(span.varies ? limits::kSteps : now.step);
  return static_cast<Index>(std::min(multiples_reached(*this, now.time), most));
}

Index Cadence::next_step(Index step) const { return time > 0 ? limits::kSteps : (step / steps + 1) * steps; }

}  // namespace fp64sim
