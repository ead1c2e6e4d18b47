#include "library/run/starting.hpp"

#include <fmt/core.h>

#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/exec/diverging_loop.hpp"
#include "engine/exec/signals.hpp"
#include "engine/exec/stopping.hpp"
#include "engine/ir/walls/wall_terms.hpp"

namespace fp64sim {

void initialize(const Config& config, Executor& executor) {
  constexpr double kLongestSilenceSeconds = 600;
  double next_line = 5;
  LoopWatch watch([&](std::optional<Index>, Index iterations) {
    if (seconds_since_start() < next_line) return;
    next_line += std::min(next_line, kLongestSilenceSeconds);
    log::info(fmt::format("the loops of `setup` have taken {} passes", iterations));
  });
  watch.begin_stride({.give_up = latest_to_leave(config.run.walltime_seconds)});
  try {
    executor.initialize(&watch);
  } catch (const Diverged& error) {
    throw AgreedError(divergence(config, 0, error.found));
  }
}

void warn_if_never_stopped(const Config& config, const Progress& progress) {
  if (progress.status != Status::complete || !config.recording.monitors.stop_when) return;
  log::warning(fmt::format("the run reached its last step, {}, and stop_when never held", progress.step));
}

Error divergence(const Config& config, Index step, const NonFinite& found, std::string_view then) {
  const Field& field = config.problem.fields[found.field];
  const std::string cause =
      fmt::format("diverged: {}{} is NaN or infinite at step {}, first in cell z={}, y={}, x={}", field.name,
                  field.channels > 1 ? fmt::format("[{}]", found.channel) : "", step, found.cell[kZ],
                  found.cell[kY], found.cell[kX]);
  if (found.fft_of) {
    return {ErrorKind::diverged, Position(),
            fmt::format("{}, and the FFT of the kernel {} would spread that to every cell", cause,
                        in_quotes(config.problem.stencils[*found.fft_of].name)),
            fmt::format(
                "replace missing values first, as in where({0} == {0}, {0}, 0), or use 'method: direct'{1}",
                field.name, then)};
  }
  if (found.loop.file)
    return {ErrorKind::diverged, found.loop, cause,
            fmt::format("{}{}", diverging_loop_hint(found.loop), then)};
  const Problem& problem = config.problem;
  const Loop* loop = find_unchecked_loop(step == 0 ? problem.setup : problem.step, [&](const Loop& each) {
    return writes(each.body, found.field) || (step > 0 && !problem.stability);
  });
  if (loop != nullptr) {
    return {ErrorKind::diverged, loop->written_at, cause,
            fmt::format("the usual cause is {}that {}{}",
                        problem.stability && step > 0 ? "too large a dt, or " : "",
                        diverging_loop_hint(loop->written_at), then)};
  }
  if (step == 0) return {ErrorKind::diverged, Position(), cause, "see to its starting values"};
  const char* or_wall =
      may_lose_a_wall(problem)
          ? ". Or no value was found for a wall that is not linear: it may have none, or need "
            "smaller cells beside it"
          : "";
  return {ErrorKind::diverged, Position(), cause,
          fmt::format("the usual cause is a time step too large for the scheme{}{}", or_wall, then)};
}

}  // namespace fp64sim
