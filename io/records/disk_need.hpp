#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim {

// The bytes of a run folder at its fullest, before any compression.
struct DiskNeed {
  double checkpoints = 0;
  double snapshots = 0;
  double images = 0;
  double tables = 0;

  double total() const { return checkpoints + snapshots + images + tables; }
};

// For the records from `first_step` to `last_step`, on top of the `checkpoints_there` already. Where a
// varying dt hides how many there will be, a series counts for its first and last.
DiskNeed disk_need(const Problem& problem, const Recording& recording, Index first_step,
                   std::optional<Index> last_step, Index checkpoints_there = 0);

}  // namespace fp64sim
