// A layer is a pass that only stores the outputs of wide or sparse tables, each with a bias or none. Backends
// run it as a product of matrices, with one kernel for all channel counts, shapes and weights.
#pragma once

#include <optional>

#include "engine/plan/pass.hpp"

namespace fp64sim {

// Whether code for this table would grow too long, so that the plan gives it a pass of its own.
bool needs_own_pass(const Table& table);

struct LayerOutput {
  const Instruction* sum;
  std::optional<int> bias;  // the uniform that is added to it
};
// Nothing if the store's value has another form.
std::optional<LayerOutput> layer_output(const Pass& pass, const Store& store);

// A layer reads one buffer and writes another.
bool is_layer(const Pass& pass);

}  // namespace fp64sim
