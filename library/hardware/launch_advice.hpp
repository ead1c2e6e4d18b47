#pragma once

#include <optional>

#include "fp64sim/error.hpp"

namespace fp64sim {

// If several processes were started together, but MPI has not joined them.
std::optional<Error> unjoined_processes();

// Only a warning, since each process may have been given a run of its own.
void warn_if_unjoined();

}  // namespace fp64sim
