// `--restart`: a new run that starts from another run's state file.
#pragma once

#include <optional>

#include "engine/exec/state.hpp"
#include "engine/ir/problem.hpp"
#include "io/folder/run_folder.hpp"

namespace fp64sim {

Clock clock_from(const std::optional<Origin>& origin, const Problem& problem);

// On the root. Refuses a file that does not suit the problem, and says what is not taken from it.
Origin read_origin(const disk::Path& file, const RunFolder& folder, const Problem& problem);

// Collective. Loads the written fields and scalars that the file has, and says where its run was. `state`
// holds the config's starting values.
Instant load_origin(const disk::Path& file, const Problem& problem, State& state);

}  // namespace fp64sim
