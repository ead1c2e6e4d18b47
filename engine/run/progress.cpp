#include "engine/run/progress.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/units.hpp"

namespace fp64sim {
namespace {

double fraction_done(const Progress& progress) {
  return static_cast<double>(progress.step - progress.first_step) /
         static_cast<double>(std::max<Index>(progress.last_step - progress.first_step, 1));
}

}  // namespace

std::string_view status_name(Status status) {
  constexpr std::array kNames{"running", "complete", "converged", "interrupted", "diverged", "failed"};
  return kNames[static_cast<int>(status)];
}

double Progress::points_per_second() const {
  return step_seconds > 0 ? cells * static_cast<double>(steps_taken) / step_seconds : 0;
}

std::string progress_line(const Progress& progress) {
  std::string line = fmt::format("step {} of {} ({}%)", progress.step, progress.last_step,
                                 static_cast<int>(100 * fraction_done(progress)));
  if (progress.iterations > 0) line += fmt::format(", {} passes into the next", progress.iterations);
  if (progress.steps_taken == 0) return line;
  const double left = progress.step_seconds * static_cast<double>(progress.last_step - progress.step) /
                      static_cast<double>(progress.steps_taken);
  return fmt::format("{}, {}, {} left", line, format_si(progress.points_per_second(), "points/s"),
                     format_duration(left));
}

std::string progress_bar(const Progress& progress, int columns) {
  const int width = std::clamp(columns - 68, 0, 40);  // fixed, so that the bar does not jump with the text
  const auto filled = static_cast<int>(width * fraction_done(progress));
  const std::string bar = width < 10 ? "" : fmt::format("[{:<{}}] ", std::string(filled, '#'), width);
  return (bar + progress_line(progress)).substr(0, columns - 1);
}

}  // namespace fp64sim
