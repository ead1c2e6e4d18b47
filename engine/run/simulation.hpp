// The loop: take steps, record, and know when to stop.
#pragma once

#include <functional>

#include "engine/problem/recording.hpp"
#include "engine/run/recorder.hpp"

namespace fp64sim {

struct LoopSettings {
  Clock clock;
  bool resumed = false;  // the executor holds one of this run's own checkpoints
  int depth = 0;         // the placement's
  std::optional<double> walltime_seconds;
  std::function<void(const Progress&)> show;  // called on all ranks, about once a second
};

// Of the fields in one checkpoint.
double checkpoint_bytes(const Problem& problem);

// Runs from the executor's step until the run ends or has to stop. Collective, with one result on all ranks.
Progress simulate(const Problem& problem, const Recording& recording, const LoopSettings& settings,
                  Executor& executor, Recorder& recorder);

}  // namespace fp64sim
