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
  bool operator==(const RegisterBlock&) const = default;
};

// The vector registers that a convolution's sums may take.
inline int sum_registers(const CpuTarget& target) { return target.registers - 4; }

// In a tuned convolution of one channel, a row of up to this many taps is unrolled.
inline constexpr Index kLongestUnrolledRow = 9;

// For a block of this extent, in storage order.
RegisterBlock choose_register_block(const Pass& pass, const Index3& extent, const CpuTarget& target);

// For a pass with convolutions. Output rows share loads only if the tables' rows are those in memory.
RegisterBlock choose_strip(const Pass& pass, bool shares_rows, bool is_tuned, const CpuTarget& target);

// How many of a dense stencil's weights fit in registers beside the block's sums.
int weights_in_registers(const RegisterBlock& block, const CpuTarget& target);

// The offset of each of its vectors, in the order of their stores.
std::vector<Index3> block_cells(const RegisterBlock& block, const CpuTarget& target);

Index3 reach_of(const Pass& pass);

// It reads no channel at two offsets.
bool reads_cells_once(const Pass& pass);

// Most of its loads have a weight of their own.
bool is_dense_stencil(const Pass& pass);

// A pass that depends on the cell's position other than through axis arrays, or has a wall or a convolution,
// cannot be written out.
bool can_write_out(const Pass& pass);

// The pass for a whole block: the same operations, with each load made once.
Pass write_out(const Pass& pass, const RegisterBlock& shape, const CpuTarget& target);

}  // namespace fp64sim
