// Continuing a run from its own newest checkpoint.
#pragma once

#include <optional>
#include <vector>

#include "engine/exec/state.hpp"
#include "engine/ir/problem.hpp"
#include "io/folder/earlier_releases.hpp"
#include "io/folder/run_folder.hpp"

namespace fp64sim {

struct Resumed {
  Index step = 0;
  Instant instant;          // as the file has it
  bool from_final = false;  // the checkpoints are gone, but final.h5 is still there
  bool lacks_refresh = false;
  std::vector<Index> damaged;  // the newer ones
};

// Collective. Loads a checkpoint of this step, unless it is another problem's. It may throw Damaged half way.
std::optional<Instant> load_if_own(const disk::Path& path, Index step, const RunFolder& folder,
                                   const Problem& problem, State& state);

// Collective, and changes nothing on disk. Nothing if the folder has no checkpoint; an error if none
// verifies, or if it comes to one of another problem.
std::optional<Resumed> load_newest(const RunFolder& folder, const Problem& problem,
                                   const earlier_releases::IdentityOfConfig& identity_of, State& state);

}  // namespace fp64sim
