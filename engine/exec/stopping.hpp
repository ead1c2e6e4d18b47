// How signals and the walltime reach a run that is waiting: for a compiler, say, or for the kernel cache.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/core/waiting.hpp"

namespace fp64sim {

// While it lives, a stop signal or the end of the walltime ends this thread's waits. They throw an Error with
// the code `interrupted`, whose text is "stopped by SIGTERM while waiting for ...".
class WaitStopper {
 public:
  explicit WaitStopper(std::optional<double> walltime_seconds);

 private:
  void look(std::string_view what) const;

  std::optional<double> walltime_seconds_;
  WaitWatcher watcher_;
};

// In seconds since the start, for a run that has nothing to write first.
double latest_to_leave(std::optional<double> walltime_seconds);

// Collective. Like world::agree, for work that may wait long: a stop signal to any rank reaches all
// meanwhile.
void agree_sharing_signals(const std::function<void()>& work);

}  // namespace fp64sim
