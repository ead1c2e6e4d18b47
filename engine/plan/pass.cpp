#include "engine/plan/pass.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <tuple>

namespace fp64sim {
namespace {

// Adds the reads from `access` to `span` beyond it.
void add_reads(Footprint& footprint, const Access& access, const Index3& span = {}) {
  const Index3& first = access.offset;
  const Index3 last = first + span;
  footprint.channels = std::max(footprint.channels, access.channel + 1);
  Index3 distance{};
  for (int axis = 0; axis < 3; ++axis) distance[axis] = std::max(std::abs(first[axis]), std::abs(last[axis]));
  footprint.read = true;
  footprint.reach = max_each(footprint.reach, distance);
  footprint.diagonal |= std::count(distance.begin(), distance.end(), 0) < 2;
}

}  // namespace

Index Wall::source_index(Index i, Index length) const {
  if (fold == Fold::nearest || length == 1) return std::clamp<Index>(i, 0, length - 1);
  // The pattern repeats after going up the axis and down again; `mirror` does not repeat the end cells.
  const Index period = fold == Fold::reflect ? 2 * length : 2 * length - 2;
  const Index phase = wrap(i, period);
  return phase < length ? phase : period - phase - (fold == Fold::reflect ? 1 : 0);
}

bool Convolution::operator==(const Convolution& other) const {
  const auto form = [](const Table& of) {
    return std::tie(of.shape, of.dilation, of.inputs, of.outputs, of.is_list, of.argument);
  };
  const auto bits = [](double weight) { return std::bit_cast<std::uint64_t>(weight); };
  if (inputs != other.inputs || form(*table) != form(*other.table)) return false;
  return table == other.table ||
         (bits(table->start) == bits(other.table->start) && table->places == other.table->places &&
          std::ranges::equal(table->weights, other.table->weights, {}, bits, bits));
}

std::vector<Footprint> footprints(const Pass& pass) {
  std::vector<Footprint> result(pass.buffers);
  for (const Instruction& instruction : pass.code) {
    const Access& access = instruction.access;
    if (instruction.kind == Instruction::Kind::load) add_reads(result[access.buffer], access);
  }
  for (const auto& [table, inputs] : pass.convolutions) {
    Index3 span{};
    for (int axis = 0; axis < 3; ++axis) span[axis] = (table->shape[axis] - 1) * table->dilation[axis];
    for (const Access& input : inputs) add_reads(result[input.buffer], input, span);
  }
  for (const Store& store : pass.stores) {
    result[store.buffer].written = true;
    result[store.buffer].channels = std::max(result[store.buffer].channels, store.channel + 1);
  }
  return result;
}

std::span<const Value> operands_of(const Instruction& instruction) {
  const bool has_operands = instruction.kind == Instruction::Kind::apply;
  return std::span(instruction.operands).first(has_operands ? info(instruction.op).arity : 0);
}

}  // namespace fp64sim
