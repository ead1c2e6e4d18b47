#include "engine/loop/progress.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/units.hpp"

namespace fp64sim {
namespace {

constexpr double kRunsOfAWayBack = 3;  // about what it costs

double fraction_of_steps(const Progress& at) {
  if (!at.last_step)
    return at.end_time > at.first_time ? (at.time - at.first_time) / (at.end_time - at.first_time) : 1;
  return static_cast<double>(at.step - at.first_step) /
         static_cast<double>(std::max<Index>(*at.last_step - at.first_step, 1));
}

std::string line_of_way_back(const Progress& progress, const Progress::Back& back) {
  const std::string line = fmt::format("back at step {} of {} ({}%)", back.step, progress.step,
                                       static_cast<int>(100 * progress.fraction_done()));
  if (back.steps_taken == 0) return fmt::format("{}, {} steps taken again", line, back.steps_repeated);
  const double left = back.seconds * static_cast<double>(back.step) / static_cast<double>(back.steps_taken);
  return fmt::format("{}, {} left", line, format_duration(left));
}

}  // namespace

std::string_view status_name(Status status) {
  constexpr std::array kNames{"running", "complete", "converged", "interrupted", "diverged", "failed"};
  return kNames[static_cast<int>(status)];
}

double Progress::points_per_second() const {
  return step_seconds > 0 ? cells * static_cast<double>(steps_taken) / step_seconds : 0;
}

double Progress::fraction_done() const {
  const double forward = fraction_of_steps(*this);
  if (!goes_back) return forward;
  const double left =
      back ? static_cast<double>(back->step) / static_cast<double>(std::max<Index>(step, 1)) : 1;
  return (forward + kRunsOfAWayBack * (1 - left)) / (1 + kRunsOfAWayBack);
}

Status Progress::whole_status() const {
  return goes_back && is_finished(status) && !(back && back->objective) ? Status::running : status;
}

std::string progress_line(const Progress& progress) {
  if (progress.back) return line_of_way_back(progress, *progress.back);
  const std::optional<Index>& last = progress.last_step;
  std::string line =
      fmt::format("step {}{} ({}%)", progress.step,
                  last ? fmt::format(" of {}", *last)
                       : fmt::format(", t = {:.4g} of {:.4g}", progress.time, progress.end_time),
                  static_cast<int>(100 * progress.fraction_done()));
  if (progress.iterations > 0)
    line += fmt::format(", {} loop passes into the next step", progress.iterations);
  if (progress.steps_taken == 0) return line;
  constexpr double kLongestSeconds = 1e12;  // a dt that is collapsing gives any figure
  const double to_the_end =
      last ? static_cast<double>(*last - progress.step) / static_cast<double>(progress.steps_taken)
           : (progress.end_time - progress.time) / progress.time_taken;
  const double still_to_do =
      to_the_end + (progress.goes_back
                        ? kRunsOfAWayBack * to_the_end / std::max(1 - fraction_of_steps(progress), 1e-12)
                        : 0);
  const double left = std::min(progress.step_seconds * still_to_do, kLongestSeconds);
  return fmt::format("{}, {}, {} left", line, format_si(progress.points_per_second(), "points/s"),
                     format_duration(left));
}

std::string progress_bar(const Progress& progress, int columns) {
  const int width = std::clamp(columns - 68, 0, 40);  // fixed, so that the bar does not jump with the text
  const auto filled = static_cast<int>(width * progress.fraction_done());
  const std::string bar = width < 10 ? "" : fmt::format("[{:<{}}] ", std::string(filled, '#'), width);
  return (bar + progress_line(progress)).substr(0, columns - 1);
}

}  // namespace fp64sim
