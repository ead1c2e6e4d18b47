// From what a way back leaves in the executor, to the gradients that the config asks for.
#pragma once

#include <vector>

#include "engine/exec/executor.hpp"
#include "fp64sim/array.hpp"
#include "io/config/config.hpp"

namespace fp64sim {

// Both are collective, and log a note for each input that the objective does not depend on.

// For each of the config's inputs, on the root. Those of fields are empty.
std::vector<std::vector<double>> gradients_but_of_fields(const Config& config, Executor& executor);

Gradients whole_gradients(const Config& config, Executor& executor);

}  // namespace fp64sim
