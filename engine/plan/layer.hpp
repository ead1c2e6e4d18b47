// A layer is a pass that only stores the outputs of tables that are wide, sparse or an argument, each with a
// bias or none. Backends run it as a product of matrices, with one kernel for all channel counts, shapes and
// weights.
#pragma once

#include <optional>

#include "engine/plan/pass.hpp"

namespace fp64sim {

// Whether the plan gives this table a pass of its own: code for it would grow too long, or is not worth a
// wait.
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
