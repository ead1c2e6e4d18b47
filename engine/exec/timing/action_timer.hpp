// Gives the time of a plan's action to the config's line that it came from, and counts that line's calls.
#pragma once

#include <span>

#include "engine/core/timings.hpp"
#include "engine/plan/plan.hpp"

namespace fp64sim {

// It lives while the action runs, in a run that is timed. An action with no line belongs to the one round it.
class ActionTimer {
 public:
  // `scalars` are the executor's, and stay up to date.
  ActionTimer(timings::Ledger& ledger, const Action& action, std::span<const double> scalars);
  ~ActionTimer();
  ActionTimer(const ActionTimer&) = delete;
  ActionTimer& operator=(const ActionTimer&) = delete;

 private:
  timings::Ledger& ledger_;
  timings::Scope scope_;
  int account_ = 0;
  const double* counter_ = nullptr;
};

// The account of the passes that are collected now, for their launches. It is 0 unless the run is timed.
int account_of_new_passes();

void count_loop_passes(const Repeat& loop, Index passes);  // as it ends

}  // namespace fp64sim
