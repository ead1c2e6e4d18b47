#include "engine/backend/task_timer.hpp"

#include <numeric>

#include "engine/core/overloaded.hpp"

namespace fp64sim {
namespace {

constexpr std::size_t kCountsBetweenThreads = 16;  // so that no two write to one line of the cache

}  // namespace

int account_of(const Task& task) {
  const Overloaded by_kind{
      [](const Launch& launch) -> int { return launch.kernel->pass.wall ? timings::kWalls : launch.account; },
      [](const Inject&) -> int { return timings::kSources; },
      [](const Sample&) -> int { return timings::kProbes; },
      [](const GridTransfer&) -> int {
        return timings::kNone;
      }};  // it runs while its solve's account is open
  return std::visit(by_kind, task);
}

PartTimer::PartTimer(std::span<const Task> tasks, int threads) : tasks_(tasks) {
  if (timings::ledger() == nullptr || timings::ledger()->is_claimed) return;
  stride_ = tasks.size() + kCountsBetweenThreads;
  busy_.resize(threads * stride_);
  start_ = Clock::now();
}

PartTimer::~PartTimer() {
  const Clock::duration all = std::accumulate(busy_.begin(), busy_.end(), Clock::duration());
  if (all == Clock::duration()) return;
  const double seconds_per_tick =
      std::chrono::duration<double>(Clock::now() - start_).count() / static_cast<double>(all.count());
  for (std::size_t task = 0; task < tasks_.size(); ++task) {
    Clock::duration own{};
    for (std::size_t i = task; i < busy_.size(); i += stride_) own += busy_[i];
    timings::ledger()->transfer(account_of(tasks_[task]),
                                seconds_per_tick * static_cast<double>(own.count()));
  }
}

InterpreterTimer::~InterpreterTimer() {
  if (!start_) return;
  const std::chrono::duration<double> taken = timings::Ledger::Clock::now() - *start_;
  timings::ledger()->interpreted_seconds += taken.count();
}

}  // namespace fp64sim
