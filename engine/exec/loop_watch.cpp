#include "engine/exec/loop_watch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/core/log.hpp"
#include "engine/core/units.hpp"
#include "engine/exec/signals.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

constexpr double kLookSeconds = 0.03;
constexpr double kShowSeconds = 1;
constexpr double kLeastSeconds = 0.3;  // that a job's loops get, so that a short step always ends

}  // namespace

Poll poll(double first_duration, double second_duration) {
  const auto ticks = [](double seconds) { return static_cast<std::int64_t>(seconds * 1e9); };
  const auto seconds = [](std::int64_t count) { return static_cast<double>(count) * 1e-9; };
  std::array<std::int64_t, 4> values{caught_signal(), ticks(seconds_since_start()), ticks(first_duration),
                                     ticks(second_duration)};
  world::all_reduce(values, world::Combine::max);
  return {static_cast<int>(values[0]), seconds(values[1]), {seconds(values[2]), seconds(values[3])}};
}

void LoopWatch::begin_stride(const Allowance& allowance) {
  allowance_ = allowance;
  ends_stride_ = false;
}

void LoopWatch::begin_step(Index step) {
  step_ = step;
  iterations_in_step_ = 0;
}

bool LoopWatch::count(Index iterations) {
  iterations_in_step_ += iterations;
  return (iterations_since_look_ += iterations) >= iterations_between_looks_;
}

void LoopWatch::look() {
  const auto [signal, now, durations] = poll();
  if (!first_look_) first_look_ = last_shown_ = now;
  const auto iterations = static_cast<double>(std::exchange(iterations_since_look_, 0));
  const double seconds = std::max(now - std::exchange(last_look_, now), 1e-9);
  iterations_between_looks_ =
      static_cast<Index>(std::clamp(iterations * kLookSeconds / seconds, 1.0, 4 * iterations));

  const std::string loop = step_ ? fmt::format("a loop of step {}", *step_) : "a loop of `setup`";
  if (signal != 0 && !signalled_) {
    signalled_ = now;
    if (allowance_.after_signal > 0)
      log::info(fmt::format("{}: waiting up to {} for {}", signal_name(signal),
                            format_duration(allowance_.after_signal), loop));
  }
  ends_stride_ = signal != 0 || now >= allowance_.end_stride;
  const bool is_late = now >= std::max(allowance_.give_up, *first_look_ + kLeastSeconds);
  if (is_late || (signalled_ && now - *signalled_ >= allowance_.after_signal)) {
    throw AgreedError(ErrorKind::interrupted,
                      fmt::format("stopped by {} in {}, after {} passes",
                                  signal != 0 ? signal_name(signal) : "walltime", loop, iterations_in_step_));
  }
  if (now - last_shown_ < kShowSeconds) return;
  last_shown_ = now;
  show_(step_, iterations_in_step_);
}

}  // namespace fp64sim
