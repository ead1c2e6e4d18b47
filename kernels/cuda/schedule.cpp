#include "kernels/cuda/schedule.hpp"

#include <algorithm>
#include <set>

#include "engine/plan/cost.hpp"

namespace fp64sim::cuda {

const Function& Schedule::function() {
  if (!module_) function_ = load(module_.emplace(device_, source()));
  return function_;
}

double instructions_for(Op op) {
  switch (op) {
    case Op::negate:
    case Op::abs:
      return 0;  // they ride on the next instruction
    case Op::divide:
    case Op::sqrt:
      return 10;
    case Op::mod:
    case Op::philox:
    case Op::table:
    case Op::table_slope:
      return 40;
    default:
      return is_transcendental(op) ? 40 : 1;
  }
}

double instructions_for(std::span<const Accumulation> totals) {
  double instructions = 0;
  for (const auto& [kind, values] : totals)
    instructions += (kind == Accumulation::Kind::sum ? 60 : 12) * static_cast<double>(values.size());
  return instructions;
}

Work::Work(const Pass& pass) {
  std::set<Access> planes_read;
  const auto read = [&](const Access& access, Index z) {
    planes_read.insert({access.buffer, access.channel, {access.offset[kZ] + z, 0, 0}});
  };
  for (const Instruction& each : pass.code) {
    if (each.kind == Instruction::Kind::apply) fp64_instructions += instructions_for(each.op);
    if (each.kind != Instruction::Kind::load) continue;
    ++loads;
    read(each.access, 0);
  }
  for (const auto& [table, inputs] : pass.convolutions) {
    const auto weights = static_cast<double>(table->weights.size());
    fp64_instructions += weights;
    loads += weights / table->outputs + weights / 2;  // a warp shares each weight
    for (const Access& input : inputs) {
      for (Index z = 0; z < table->shape[kZ]; ++z) read(input, z * table->dilation[kZ]);
    }
  }
  planes = static_cast<double>(planes_read.size());
  bytes = static_cast<double>(bytes_per_cell(pass));
  other_instructions = instructions_for(pass.accumulations);
}

int resident_blocks(const Traits& traits, int threads, int registers_per_thread, Index shared_bytes) {
  constexpr int kMostRegisters = 255;
  constexpr int kMostThreads = 1024;      // the least that any card holds
  constexpr Index kReservedBytes = 1024;  // of shared memory, for each block
  constexpr int kSchedulers = 4;          // each has a quarter of the registers, and whole warps
  if (registers_per_thread > kMostRegisters || shared_bytes > traits.shared_bytes_per_block) return 0;
  const Index warps = traits.registers / kSchedulers / (32 * round_up(registers_per_thread, 8)) * kSchedulers;
  const Index by_shared = std::max<Index>(1, traits.shared_bytes / (shared_bytes + kReservedBytes));
  return static_cast<int>(std::min({warps * 32 / threads, by_shared, Index{kMostThreads / threads}}));
}

double clocks_in_waves(const Traits& traits, Index blocks, double clocks_each, int resident_threads) {
  const double busy = std::min(1.0, 0.5 + 0.5 * resident_threads / kEnoughThreads);
  return static_cast<double>(ceil_div(blocks, traits.multiprocessors)) * clocks_each / busy;
}

}  // namespace fp64sim::cuda
