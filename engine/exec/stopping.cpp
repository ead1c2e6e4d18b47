#include "engine/exec/stopping.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <exception>

#include "engine/core/timings.hpp"
#include "engine/exec/signals.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

[[noreturn]] void give_up(std::string_view cause, std::string_view what) {
  throw Error(ErrorKind::interrupted, fmt::format("stopped by {} while waiting for {}", cause, what));
}

// The ranks tell each other, round after round, their signal and whether they still work. All see the same
// results, so all end after the same round.
class SignalRounds {
 public:
  // Never blocks. True once no rank works any more.
  bool advance(bool working) {
    if (!round_) round_ = world::transport().start_maximum({caught_signal(), working ? 1 : 0});
    const std::optional<std::vector<std::int64_t>> result = round_->poll();
    if (!result) return false;
    round_.reset();
    if (result->front() != 0) adopt_signal(static_cast<int>(result->front()));
    return result->back() == 0;
  }

 private:
  std::unique_ptr<PendingMaximum> round_;
};

}  // namespace

WaitStopper::WaitStopper(std::optional<double> walltime_seconds)
    : walltime_seconds_(walltime_seconds), watcher_([this](std::string_view what) { look(what); }) {}

void WaitStopper::look(std::string_view what) const {
  if (caught_signal() != 0) give_up(signal_name(caught_signal()), what);
  if (seconds_since_start() >= latest_to_leave(walltime_seconds_)) give_up("walltime", what);
}

double latest_to_leave(std::optional<double> walltime_seconds) {
  return walltime_seconds ? *walltime_seconds - std::min(0.05 * *walltime_seconds, 5.0) : HUGE_VAL;
}

void agree_sharing_signals(const std::function<void()>& work) {
  if (world::size() == 1) return world::agree(work);
  SignalRounds rounds;
  std::exception_ptr failure;
  try {
    const WaitWatcher sharer([&](std::string_view) { rounds.advance(true); });
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  const timings::Scope timed(timings::kOtherRanks);
  sleep_until("the other ranks to get ready", [&] { return rounds.advance(false); });
  world::agree([&] {
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace fp64sim
