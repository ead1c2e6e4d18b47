// A layer is a pass that only stores the outputs of wide or sparse tables. Backends run it as a product of
// matrices, with one kernel for all channel counts, shapes and weights.
#pragma once

#include "engine/plan/pass.hpp"

namespace fp64sim {

// Whether code for this table would grow too long, so that the plan gives it a pass of its own.
bool needs_own_pass(const Table& table);

// A layer reads one buffer and writes another.
bool is_layer(const Pass& pass);

}  // namespace fp64sim
