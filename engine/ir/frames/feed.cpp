#include "engine/ir/frames/feed.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/core/wording.hpp"
#include "engine/ir/reads.hpp"

namespace fp64sim {

double Feed::place_at(const Instant& instant) const {
  constexpr double kFurthest = 0x1p52;
  const Index frame = (instant.step - wrap(instant.step, every)) / every;
  double found = is_interpolated() ? instant.time / every_time : static_cast<double>(frame);
  if (const double nearest = std::rint(found); std::abs(found - nearest) <= kRounding * std::abs(nearest))
    found = nearest;
  if (outside == Outside::periodic) return std::clamp(found, -kFurthest, kFurthest);
  return std::clamp(found, 0.0, static_cast<double>(source->count() - 1));
}

// The last frame holds until the end of the last step that reads it.
std::optional<ConfigError> Feed::overrun_at(const Instant& instant) const {
  constexpr double kSlack = 1e-6;  // in frames, for a time that many steps have added up
  constexpr std::string_view kCure =
      "end the run sooner, or give 'frames' the key 'outside: hold' or 'outside: periodic'";
  if (outside != Outside::error) return std::nullopt;
  const Index count = source->count();
  const auto last_frame = static_cast<double>(count - 1);
  if (is_interpolated() ? instant.time / every_time <= last_frame + kSlack
                        : ceil_div(instant.step, every) <= count)
    return std::nullopt;
  const std::string has = fmt::format("'{}' has {}", source->name(), counted(count, "frame"));
  return ConfigError(
      where,
      is_interpolated()
          ? fmt::format("the run would reach the time {:.9g}, but {}, and the last frame is at {:.9g}",
                        instant.time, has, last_frame * every_time)
          : fmt::format("the run would reach step {}, but {}, and the last frame holds until step {}",
                        instant.step, has, count * every),
      kCure);
}

Index Feed::steps_per_frame(const TimeSpan& span) const {
  return is_interpolated() ? Cadence(every_time, span).steps : every;
}

std::vector<int> interpolated_fields_in(const Problem& problem, std::span<const TermPtr> terms) {
  std::vector<int> found;
  for (int field = 0; field < std::ssize(problem.fields); ++field) {
    const Feed* feed = problem.fields[field].feed.get();
    if (feed != nullptr && feed->is_interpolated() && reads_level(terms, field, 0)) found.push_back(field);
  }
  return found;
}

// Under a varying dt, only one of the last step and its time is known. The other counts as 0.
void require_enough_frames(const Problem& problem, const Clock& clock) {
  const TimeSpan& span = problem.time;
  const Index step = span.last_step(clock).value_or(0);
  const Instant end = span.varies ? Instant{step, span.steps ? 0 : span.end} : clock.at(step);
  for (const Field& field : problem.fields) {
    if (!field.feed) continue;
    if (const std::optional<ConfigError> error = field.feed->overrun_at(end)) throw ConfigError(*error);
  }
}

}  // namespace fp64sim
