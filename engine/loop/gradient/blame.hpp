// Finds the line that makes a gradient NaN or infinite. All calls are collective.
//
// Such a value need not last, since a branch that was not taken drops it. So the line is the first to make
// one, in the routine that leaves one among the carried values.
#pragma once

#include <optional>
#include <set>

#include "engine/exec/executor.hpp"
#include "engine/exec/grid_runtime.hpp"

namespace fp64sim {

bool are_carried_values_finite(Executor& executor);
bool are_results_finite(Executor& executor);

// While it lives, it looks at the way back's values before each Restore.
class Blame {
 public:
  explicit Blame(Executor& executor);
  ~Blame();
  Blame(const Blame&) = delete;
  Blame& operator=(const Blame&) = delete;

  // These throw Breakdown if there is a line to blame. The second is for a routine that has broken off.
  void after_routine(Index step);
  void after_failure(Index step);

 private:
  void look();

  Executor& executor_;
  GridRuntime& grid_;
  std::set<int> non_finite_;  // fields
  Position line_;
  std::optional<Position> blamed_;
};

Breakdown non_finite_gradient(const Position& where, std::string_view detail);

}  // namespace fp64sim
