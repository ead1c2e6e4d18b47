// How many cells a kernel works on at once, so that loads serve several of them and FMAs need not wait.
#pragma once

#include "engine/plan/pass.hpp"
#include "kernels/jit/host_compiler.hpp"

namespace fp64sim {

struct RegisterBlock {
  int planes = 1;
  int rows = 1;
  int vectors = 1;  // along x; more than one only with convolutions
};

// The vector registers that a convolution's sums may take.
inline int sum_registers(const CpuTarget& target) { return target.registers - 4; }

RegisterBlock choose_register_block(const Pass& pass, const CpuTarget& target);

// A pass that depends on the cell's position, or has a wall or a convolution, cannot be written out.
bool can_write_out(const Pass& pass);

// The pass for `planes` by `rows` cells: the same operations, with each load made once.
Pass write_out(const Pass& pass, int planes, int rows);

}  // namespace fp64sim
