// gradient.h5, which is a state file with a few more groups.
#pragma once

#include "engine/exec/executor.hpp"
#include "fp64sim/array.hpp"
#include "io/config/config.hpp"
#include "io/folder/run_folder.hpp"
#include "io/state/state_format.hpp"

namespace fp64sim {

// Collective, after a way back. `header` has all but the arrays.
void write_gradient_file(const RunFolder& folder, StateHeader header, const Config& config,
                         Executor& executor);

std::optional<double> objective_in(const StateHeader& header);
Gradients read_gradient_file(const std::filesystem::path& path);  // local

}  // namespace fp64sim
