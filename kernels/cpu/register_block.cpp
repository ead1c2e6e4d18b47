#include "kernels/cpu/register_block.hpp"

#include <algorithm>
#include <map>

namespace fp64sim {
namespace {

using Kind = Instruction::Kind;

// Two FMAs start per cycle and each takes four; two loads start per cycle, and one in three straddles a line.
double cycles_per_fma(int weights, int vectors) {
  const double fmas = weights * vectors;
  return std::max({fmas / 2, 5.0, (weights + 1.4 * vectors) / 1.7}) / fmas;
}

RegisterBlock choose_strip(const Table& table, const CpuTarget& target) {
  const int registers = sum_registers(target);
  const Index most_rows = table.dilation[kY] == 1 ? std::min<Index>(table.shape[kY], 4) : 1;
  RegisterBlock best;
  double least = 0;
  for (int rows = 1; rows <= most_rows; ++rows) {
    for (int vectors = 1; vectors <= 6 && rows * vectors <= registers; ++vectors) {
      const Index rounds = ceil_div(table.outputs, registers / (rows * vectors));
      const auto outputs = static_cast<int>(ceil_div(table.outputs, rounds));
      if (rows * outputs * vectors + std::min(rows * outputs, vectors) >= target.registers) continue;
      // The first and last input rows of a plane feed fewer sums.
      double cycles = 0;
      for (Index y = 0; y < table.shape[kY] + rows - 1; ++y) {
        const auto fed = static_cast<int>(std::min<Index>({y + 1, rows, table.shape[kY] + rows - 1 - y}));
        cycles += cycles_per_fma(fed * outputs, vectors) * fed * outputs * static_cast<double>(rounds) / rows;
      }
      if (least == 0 || cycles < least) {
        least = cycles;
        best = {1, rows, vectors};
      }
    }
  }
  return best;
}

}  // namespace

bool can_write_out(const Pass& pass) {
  return !pass.wall && pass.convolutions.empty() &&
         std::none_of(pass.code.begin(), pass.code.end(), [](const Instruction& each) {
           return each.kind == Kind::cell_index || each.kind == Kind::wrapped_index;
         });
}

RegisterBlock choose_register_block(const Pass& pass, const CpuTarget& target) {
  if (!pass.convolutions.empty()) {
    const auto is_lighter = [](const Convolution& a, const Convolution& b) {
      return a.table->weights.size() < b.table->weights.size();
    };
    return choose_strip(
        *std::max_element(pass.convolutions.begin(), pass.convolutions.end(), is_lighter)->table, target);
  }
  return {};
}

Pass write_out(const Pass& pass, int planes, int rows) {
  Pass block{pass.buffers, pass.uniforms, {}, {}, {}, pass.accumulations, {}};
  std::map<Instruction, Value> known;
  std::vector<std::vector<Value>> renamed(static_cast<std::size_t>(planes) * rows);
  // The cells take turns, so that their chains of dependent operations overlap.
  for (const Instruction& original : pass.code) {
    for (int cell = 0; cell < planes * rows; ++cell) {
      Instruction copy = original;
      if (copy.kind == Kind::load)
        copy.access.offset = copy.access.offset + Index3{cell / rows, cell % rows, 0};
      for (int i = 0; copy.kind == Kind::apply && i < info(copy.op).arity; ++i)
        copy.operands[i] = renamed[cell][copy.operands[i]];
      const auto [entry, is_new] = known.try_emplace(copy, static_cast<Value>(block.code.size()));
      if (is_new) block.code.push_back(copy);
      renamed[cell].push_back(entry->second);
    }
  }
  for (Accumulation& accumulation : block.accumulations) accumulation.values.clear();
  for (const std::vector<Value>& names : renamed) {
    for (const Store& store : pass.stores)
      block.stores.push_back({store.buffer, store.channel, names[store.value]});
    for (std::size_t i = 0; i < pass.accumulations.size(); ++i) {
      for (const Value value : pass.accumulations[i].values)
        block.accumulations[i].values.push_back(names[value]);
    }
  }
  return block;
}

}  // namespace fp64sim
