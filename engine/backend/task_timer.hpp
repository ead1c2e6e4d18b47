// Gives the time of a backend's tasks to their accounts (engine/core/timings.hpp).
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "engine/backend/backend.hpp"
#include "engine/core/timings.hpp"

namespace fp64sim {

int account_of(const Task& task);

// Calls `run` with what each task holds, one after another.
template <class Run>
void run_each_task(std::span<const Task> tasks, const Run& run) {
  timings::Scope timed;
  for (const Task& task : tasks) {
    if (timed.is_timed()) timed.switch_to(account_of(task));
    std::visit(run, task);
  }
}

// For tasks whose parts are interleaved, on several threads. Each part is timed, and the time for which the
// timer lives is shared out in proportion. So the threads' waits for each other are spread over all the
// tasks.
class PartTimer {
  using Clock = timings::Ledger::Clock;

 public:
  PartTimer(std::span<const Task> tasks, int threads);
  ~PartTimer();
  PartTimer(const PartTimer&) = delete;
  PartTimer& operator=(const PartTimer&) = delete;

  // It lives while one of the threads runs a part.
  class Part {
   public:
    Part(PartTimer& timer, int thread, std::size_t task)
        : busy_(timer.busy_.empty() ? nullptr : &timer.busy_[thread * timer.stride_ + task]) {
      if (busy_ != nullptr) *busy_ -= Clock::now().time_since_epoch();
    }
    ~Part() {
      if (busy_ != nullptr) *busy_ += Clock::now().time_since_epoch();
    }
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;

   private:
    Clock::duration* busy_;
  };

 private:
  std::span<const Task> tasks_;
  std::size_t stride_ = 0;
  std::vector<Clock::duration> busy_;  // by thread and task; empty unless the run is timed
  Clock::time_point start_;
};

// It lives while tasks run. Their time stays in their accounts, but the table warns of it.
class InterpreterTimer {
 public:
  template <class Predicate>
  InterpreterTimer(std::span<const Task> tasks, const Predicate& is_interpreted) {
    if (timings::ledger() == nullptr) return;
    for (const Task& task : tasks) {
      const auto* launch = std::get_if<Launch>(&task);
      if (!start_ && launch != nullptr && is_interpreted(*launch)) start_ = timings::Ledger::Clock::now();
    }
  }
  ~InterpreterTimer();
  InterpreterTimer(const InterpreterTimer&) = delete;
  InterpreterTimer& operator=(const InterpreterTimer&) = delete;

 private:
  std::optional<timings::Ledger::Clock::time_point> start_;
};

}  // namespace fp64sim
