#include "library/run/screen_run.hpp"

#include <algorithm>

#include "engine/core/log.hpp"
#include "engine/parallel/world.hpp"
#include "library/configure.hpp"
#include "library/run/folder_run.hpp"

namespace fp64sim {

bool run_on_screen(const RunRequest& request, bool quiet, bool is_timed, Screen& screen) {
  Severity least_shown = Severity::info;
  const log::Redirect to_screen([&](Severity severity, std::string_view line) {
    if (world::is_root() && severity >= least_shown) screen.print_line(line);
  });
  RunLog run_log;
  Config config = configure(request);
  quiet = quiet || config.run.quiet;
  if (quiet) least_shown = Severity::notice;

  // The log gets a line at doubling intervals. So does a screen that has no bar.
  constexpr double kLongestSilenceSeconds = 600;
  double next_line_seconds = 5;
  const auto show = [&](const Progress& progress) {
    if (!world::is_root()) return;
    const int columns = screen.columns();
    const double seconds = progress.step_seconds + (progress.back ? progress.back->seconds : 0);
    if (seconds >= next_line_seconds) {
      next_line_seconds = seconds + std::min(seconds, kLongestSilenceSeconds);
      (columns > 0 ? log::detail : log::info)(progress_line(progress));
    }
    if (columns > 0 && !quiet) screen.draw_bar(progress_bar(progress, columns));
  };
  ShowTimings show_timings;
  if (is_timed) show_timings = [&](std::string_view table) { screen.print_result(table); };
  return run_in_folder(std::move(config), Caller::command, request.folder, run_log, show, show_timings)
             .status != Status::interrupted;
}

}  // namespace fp64sim
