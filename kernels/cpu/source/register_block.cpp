#include "kernels/cpu/source/register_block.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace fp64sim {
namespace {

using Kind = Instruction::Kind;

constexpr Index kNowhere = 1 << 20;
constexpr Index kCellsSideBySide = 2;  // with more, their values crowd the registers

// Two FMAs start per cycle and each takes four; two loads start per cycle, and one in three straddles a line.
double cycles_per_fma(int weights, int vectors) {
  const double fmas = weights * vectors;
  return std::max({fmas / 2, 5.0, (weights + 1.4 * vectors) / 1.7}) / fmas;
}

RegisterBlock quickest_strip(const Table& table, bool shares_rows, const CpuTarget& target) {
  const int registers = sum_registers(target);
  const Index most_rows = shares_rows && table.dilation[kY] == 1 ? std::min<Index>(table.shape[kY], 4) : 1;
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

Index count(const Pass& pass, Kind kind) {
  return std::count_if(pass.code.begin(), pass.code.end(),
                       [&](const Instruction& each) { return each.kind == kind; });
}

bool is_number(const Instruction& instruction) {
  return instruction.kind == Kind::constant || instruction.kind == Kind::uniform;
}

using Turn = std::vector<std::pair<std::size_t, std::size_t>>;  // instruction and cell

// The cells go through the pass side by side, so that their chains of dependent operations overlap. A dense
// stencil has too many weights for that: it takes one turn for each row and column of its input, which feeds
// every cell that needs it and is then let go.
std::map<Index3, Turn> take_turns(const Pass& pass, const std::vector<Index3>& cells) {
  const bool by_input = is_dense_stencil(pass);
  std::map<Index3, Turn> turns;
  Index3 furthest{-kNowhere, -kNowhere, -kNowhere};
  for (std::size_t number = 0; number < pass.code.size(); ++number) {
    // A weight comes just before its load.
    const Instruction& next =
        pass.code[std::min(number + (is_number(pass.code[number]) ? 1 : 0), pass.code.size() - 1)];
    if (next.kind == Kind::load) furthest = std::max(furthest, next.access.offset);
    for (std::size_t cell = 0; cell < cells.size(); ++cell) {
      const Index3 turn = by_input ? furthest + Index3{cells[cell][kZ], cells[cell][kY], 0}
                                   : Index3{0, 0, static_cast<Index>(cell) / kCellsSideBySide};
      turns[turn].emplace_back(number, cell);
    }
  }
  if (!by_input) return turns;
  for (auto& entry : turns) {
    const auto rank = [&](const auto& item) {
      return is_number(pass.code[item.first]) ? -1 : cells[item.second][kX];
    };
    std::stable_sort(entry.second.begin(), entry.second.end(),
                     [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  }
  return turns;
}

}  // namespace

bool is_dense_stencil(const Pass& pass) {
  const Index loads = count(pass, Kind::load);
  return pass.stores.size() == 1 && loads >= 9 && 3 * std::ranges::count_if(pass.code, is_number) > 2 * loads;
}

bool can_write_out(const Pass& pass) {
  const auto is_index = [&](Value value) { return pass.code[value].is_index(); };
  const auto uses_index = [&](const Instruction& each) {
    return each.op != Op::element && std::ranges::any_of(operands_of(each), is_index);
  };
  const auto totals_index = [&](const Accumulation& each) {
    return std::ranges::any_of(each.values, is_index);
  };
  return !pass.wall && pass.convolutions.empty() && std::ranges::none_of(pass.code, uses_index) &&
         std::ranges::none_of(pass.stores, is_index, &Store::value) &&
         std::ranges::none_of(pass.accumulations, totals_index);
}

Index3 reach_of(const Pass& pass) {
  Index3 reach{};
  for (const Footprint& use : footprints(pass)) reach = max_each(reach, use.reach);
  return reach;
}

bool reads_cells_once(const Pass& pass) {
  std::set<std::pair<int, int>> channels;
  return pass.convolutions.empty() && std::ranges::all_of(pass.code, [&](const Instruction& each) {
           return each.kind != Kind::load || channels.emplace(each.access.buffer, each.access.channel).second;
         });
}

std::vector<Index3> block_cells(const RegisterBlock& block, const CpuTarget& target) {
  std::vector<Index3> cells;
  for (const Box& cell : slabs({{}, {block.planes, block.rows, block.vectors}}, 1))
    cells.push_back({cell.lo[kZ], cell.lo[kY], cell.lo[kX] * target.lanes});
  return cells;
}

int weights_in_registers(const RegisterBlock& block, const CpuTarget& target) {
  return std::max(0, target.registers - block.cells() - block.vectors - 6);
}

RegisterBlock choose_strip(const Pass& pass, bool shares_rows, bool is_tuned, const CpuTarget& target) {
  const Table& table = *std::ranges::max(pass.convolutions, {}, [](const Convolution& each) {
                          return each.table->weights.size();
                        }).table;
  const bool is_unrolled = is_tuned && shares_rows && table.inputs == 1 && table.outputs == 1 &&
                           table.shape[kX] <= kLongestUnrolledRow;
  const int rows = target.registers > 16 ? 4 : 3;
  if (is_unrolled && table.dilation[kY] == 1 && table.shape[kY] >= rows) return {1, rows, 4};
  return quickest_strip(table, shares_rows, target);
}

RegisterBlock choose_register_block(const Pass& pass, const Index3& extent, const CpuTarget& target) {
  if (!can_write_out(pass)) return {};
  Index3 reach = reach_of(pass);
  for (const int axis : {kZ, kY}) {
    if (extent[axis] < 4) reach[axis] = 0;  // too thin for a block
  }
  const bool has_room = target.registers > 16;
  if (is_dense_stencil(pass)) {
    if (reach[kY] == 0) return {1, 1, 8};
    if (!has_room) return {1, 3, 4};
    return reach[kZ] == 0 ? RegisterBlock{1, 4, 4} : RegisterBlock{4, 4, 1};
  }

  // Rows along z save loads from the second-level cache, and those along y only from the first.
  const Index loads = count(pass, Kind::load);
  // With only 16 registers a block pays for more loads, unless it has many results to hold.
  const Index most_for_four = !has_room && pass.stores.size() <= 2 ? 14 : 8;
  const Index most_for_two = !has_room && pass.stores.size() == 1 ? 48 : 32;
  const int without_room = loads <= most_for_four ? 4 : (loads <= most_for_two ? 2 : 1);
  const int cells = without_room * (has_room && loads <= 64 ? 2 : 1);
  const int planes = reach[kZ] == 0 ? 1 : (reach[kY] == 0 || cells <= 2 ? std::min(cells, 4) : cells / 2);
  const RegisterBlock block{planes, reach[kY] == 0 ? 1 : std::min(cells / planes, 4), 1};
  const bool shares_loads =
      10 * count(write_out(pass, block, target), Kind::load) <= 9 * loads * block.cells();
  return shares_loads ? block : RegisterBlock{};
}

Pass write_out(const Pass& pass, const RegisterBlock& shape, const CpuTarget& target) {
  if (shape.cells() == 1) return pass;
  const std::vector<Index3> cells = block_cells(shape, target);
  Pass block{pass.buffers, pass.uniforms, {}, {}, {}, pass.accumulations, {}};
  std::vector<std::vector<Value>> renamed(cells.size(), std::vector<Value>(pass.code.size()));
  const bool is_dense = is_dense_stencil(pass);
  std::map<Instruction, Value> known;
  for (const auto& [offset, turn] : take_turns(pass, cells)) {
    if (is_dense) known.clear();
    for (const auto& [number, cell] : turn) {
      Instruction copy = pass.code[number];
      if (copy.kind == Kind::load) copy.access.offset = copy.access.offset + cells[cell];
      if (copy.is_index()) copy.access.offset[copy.index] = cells[cell][copy.index];  // for Op::element
      for (int i = 0; copy.kind == Kind::apply && i < info(copy.op).arity; ++i)
        copy.operands[i] = renamed[cell][copy.operands[i]];
      const auto [entry, is_new] = known.try_emplace(copy, static_cast<Value>(block.code.size()));
      if (is_new) block.code.push_back(copy);
      renamed[cell][number] = entry->second;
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
