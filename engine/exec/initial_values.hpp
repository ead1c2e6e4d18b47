#pragma once

#include "engine/exec/sweep/batch.hpp"

namespace fp64sim {

// Gives every level of every field its `init` or `history`, with the same bits on every backend. Local.
void write_initial_values(const SweepContext& context, std::span<const double> scalars, Storage& storage,
                          Backend& backend, const std::function<void(const Start&)>& after_each = {});

}  // namespace fp64sim
