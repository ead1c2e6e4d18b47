// Where a run's first state comes from: its own newest checkpoint, or another run's.
#pragma once

#include <optional>
#include <vector>

#include "engine/problem/problem.hpp"
#include "engine/run/state.hpp"
#include "io/records/run_folder.hpp"

namespace fp64sim {

struct Resumed {
  Index step = 0;
  bool from_final = false;     // the checkpoints are gone, but final.h5 is still there
  std::vector<Index> damaged;  // the newer ones
};

// Collective, and changes nothing on disk. Nothing if the folder has no checkpoint; an error if none
// verifies.
std::optional<Resumed> load_newest(const RunFolder& folder, const Problem& problem, State& state);

Clock clock_from(const std::optional<Origin>& origin, const Problem& problem);

// On the root. Refuses a file that does not suit the problem.
Origin read_origin(const disk::Path& file, const RunFolder& folder, const Problem& problem);

// Collective. Loads the written fields that the file has.
void load_origin(const disk::Path& file, const Problem& problem, State& state);

}  // namespace fp64sim
