#pragma once

#include <optional>

#include "engine/core/error.hpp"

namespace fp64sim {

// If several processes were started together, but MPI has not joined them.
std::optional<Error> unjoined_processes();

}  // namespace fp64sim
