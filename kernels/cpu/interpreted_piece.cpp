#include "kernels/cpu/interpreted_piece.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <string>

#include "engine/core/error.hpp"
#include "kernels/cpu/built_in.hpp"

namespace fp64sim {
namespace {

using Step = StripProgram::Step;
using StepKind = StripProgram::Kind;

int operation_of(Op op) {
  static const std::vector<int> numbers = [] {
    std::vector<int> all;
    for (const OpInfo& each : all_ops())
      all.push_back(built_in_interpreter().operation_named(std::string(each.name).c_str()));
    return all;
  }();
  const int number = numbers[static_cast<int>(op)];
  if (number < 0) throw InternalError(fmt::format("the interpreter lacks '{}'", info(op).name));
  return number;
}

StripProgram::Offset offset_of(const Access& access) {
  return {access.channel, access.offset[kZ], access.offset[kY], access.offset[kX]};
}

bool is_element(const Instruction& each) {
  return each.kind == Instruction::Kind::apply && each.op == Op::element;
}

// An element needs only its array's address, since the step knows the index.
std::span<const Value> values_read_by(const Instruction& each) {
  return is_element(each) ? operands_of(each).subspan(1, 1) : operands_of(each);
}

// Without its operands and its result.
Step step_for(const Pass& pass, const Instruction& each) {
  using Kind = Instruction::Kind;
  if (is_element(each)) return {StepKind::element, pass.code[each.operands[0]].index, 0, {}, {}};
  if (each.kind == Kind::apply) return {StepKind::apply, operation_of(each.op), 0, {}, {}};
  if (each.kind == Kind::load) return {StepKind::load, each.access.buffer, 0, {}, offset_of(each.access)};
  const StepKind kind = each.kind == Kind::convolved    ? StepKind::convolved
                        : each.kind == Kind::cell_index ? StepKind::cell_index
                                                        : StepKind::wrapped_index;
  return {kind, each.index, 0, {}, offset_of(each.access)};
}

}  // namespace

InterpretedPiece::InterpretedPiece(const Piece& piece, bool wraps_rows) {
  using Fold = StripProgram::Fold;
  const Pass& pass = piece.pass;
  add_tables(piece);
  add_steps(pass);
  program_.numbers = numbers_.data();
  program_.tables = tables_.data();
  program_.steps = steps_.data();
  program_.totals = totals_.data();
  program_.number_count = static_cast<int>(numbers_.size());
  program_.step_count = static_cast<int>(steps_.size());
  program_.total_count = static_cast<int>(totals_.size());
  program_.wall_axis = pass.wall ? pass.wall->axis : -1;
  if (pass.wall)
    program_.fold = std::array{Fold::reflect, Fold::mirror, Fold::nearest}[static_cast<int>(pass.wall->fold)];
  program_.keeps_x = pass.kept_axis == kX;
  program_.wraps_rows = wraps_rows;
  for (const Step& step : steps_) {
    if (step.kind == StepKind::convolved) operations_ += static_cast<double>(tables_[step.index].count);
    if (step.kind != StepKind::load || (wraps_rows && step.offset.x != 0) || pass.wall) ++operations_;
  }
}

void InterpretedPiece::add_tables(const Piece& piece) {
  for (const auto& [table, inputs] : piece.pass.convolutions) {
    std::vector<StripProgram::Offset>& entries = entries_.emplace_back();
    for (Index row = 0; row < table->shape[kZ] * table->shape[kY]; ++row) {
      for (const Access& input : inputs) {
        for (Index x = 0; x < table->shape[kX]; ++x) {
          const Index3 tap{row / table->shape[kY], row % table->shape[kY], x};
          Access cell = input;
          for (int axis = 0; axis < 3; ++axis)
            cell.offset[piece.table_axes[axis]] += tap[axis] * table->dilation[axis];
          entries.push_back(offset_of(cell));
        }
      }
    }
    tables_.push_back({entries.data(), std::ssize(entries), inputs.front().buffer, table->outputs});
  }
}

// A register is free again after its value's last use. Stores come last, after all loads.
void InterpretedPiece::add_steps(const Pass& pass) {
  using Kind = Instruction::Kind;
  const auto count = static_cast<Value>(pass.code.size());
  std::vector<int> uses_left(count);
  std::vector<bool> is_stored(count);
  std::vector<std::vector<int>> totals_of(count);
  for (const Store& store : pass.stores) {
    ++uses_left[store.value];
    is_stored[store.value] = true;
  }
  for (const Accumulation& each : pass.accumulations) {
    for (const Value value : each.values) {
      ++uses_left[value];
      totals_of[value].push_back(static_cast<int>(totals_.size()));
    }
    totals_.push_back(std::array{StepKind::sum, StepKind::min, StepKind::max}[static_cast<int>(each.kind)]);
  }
  std::vector<int> places(count, -1);
  for (Value value = count - 1; value >= 0; --value) {
    const Instruction& each = pass.code[value];
    if (uses_left[value] == 0) continue;
    for (const Value operand : values_read_by(each)) ++uses_left[operand];
    if (each.kind != Kind::constant && each.kind != Kind::uniform) continue;
    places[value] = static_cast<int>(numbers_.size());
    numbers_.push_back({each.kind == Kind::uniform ? each.index : -1, std::bit_cast<double>(each.bits)});
  }

  const auto first_register = static_cast<int>(numbers_.size());
  const std::vector<Footprint> buffers = footprints(pass);
  std::vector<int> free_registers;
  const auto use = [&](Value value) {
    if (--uses_left[value] == 0 && places[value] >= first_register) free_registers.push_back(places[value]);
    return places[value];
  };
  for (Value value = 0; value < count; ++value) {
    const Instruction& each = pass.code[value];
    if (uses_left[value] > 0 && places[value] < 0) {
      Step& step = steps_.emplace_back(step_for(pass, each));
      if (step.kind == StepKind::load && is_stored[value] && buffers[step.index].written)
        step.kind = StepKind::copied_load;
      if (free_registers.empty()) free_registers.push_back(first_register + program_.register_count++);
      step.result = places[value] = free_registers.back();
      free_registers.pop_back();
      std::ranges::transform(values_read_by(each), step.operands, use);
    }
    for (const int total : totals_of[value]) steps_.push_back({totals_[total], total, 0, {use(value)}, {}});
  }
  for (const Store& store : pass.stores)
    steps_.push_back({StepKind::store, store.buffer, 0, {use(store.value)}, {store.channel, 0, 0, 0}});
}

void InterpretedPiece::run(const CpuArguments& arguments, const CpuBox& box) const {
  struct alignas(64) Line {
    std::array<char, 64> bytes;
  };
  thread_local std::vector<Line> room;
  const Interpreter& interpreter = built_in_interpreter();
  const auto lines = static_cast<std::size_t>(interpreter.room_for(program_, box)) / sizeof(Line) + 1;
  if (room.size() < lines) room.resize(lines);
  interpreter.run(program_, arguments, box, room.data());
}

double InterpretedPiece::seconds_lost(const Index3& extent) const {
  constexpr double kForAVector = 0.5e-9, kForARow = 1e-9, kForAStep = 5e-9, kForACall = 30e-9;
  const auto rows = static_cast<double>(extent[kZ] * extent[kY]);
  const double vectors = static_cast<double>(extent[kX]) / cpu_target().lanes;
  return kForACall + kForAStep * program_.step_count +
         operations_ * rows * (kForARow + kForAVector * vectors);
}

}  // namespace fp64sim
