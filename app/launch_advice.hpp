#pragma once

#include <optional>

#include "app/advice.hpp"

namespace fp64sim {

// If several processes were started together, but MPI has not joined them.
std::optional<Advice> unjoined_processes();

}  // namespace fp64sim
