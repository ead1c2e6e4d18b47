// How many cells a kernel works on at once, so that loads serve several of them and FMAs need not wait.
#pragma once

#include "engine/plan/pass.hpp"
#include "kernels/jit/host_compiler.hpp"

namespace fp64sim {

struct RegisterBlock {
  int planes = 1;
  int rows = 1;
  int vectors = 1;  // along x

  int cells() const { return planes * rows * vectors; }
};

// The vector registers that a convolution's sums may take.
inline int sum_registers(const CpuTarget& target) { return target.registers - 4; }

RegisterBlock choose_register_block(const Pass& pass, const CpuTarget& target);

// Most of its loads have a weight of their own.
bool is_dense_stencil(const Pass& pass);

// A pass that depends on the cell's position, or has a wall or a convolution, cannot be written out.
bool can_write_out(const Pass& pass);

// The pass for a whole block: the same operations, with each load made once.
Pass write_out(const Pass& pass, const RegisterBlock& shape, const CpuTarget& target);

}  // namespace fp64sim
