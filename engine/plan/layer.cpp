#include "engine/plan/layer.hpp"

#include <algorithm>

namespace fp64sim {
namespace {

constexpr int kMostChannelsInCode = 32;
constexpr int kLeastChannelsOfALayer = 17;  // with fewer, a kernel for the table's own shape is faster

}  // namespace

bool needs_own_pass(const Table& table) {
  return table.is_list || table.argument || std::max(table.inputs, table.outputs) > kMostChannelsInCode;
}

std::optional<LayerOutput> layer_output(const Pass& pass, const Store& store) {
  using Kind = Instruction::Kind;
  const Instruction& value = pass.code[store.value];
  if (value.kind == Kind::convolved) return LayerOutput{&value, std::nullopt};
  if (value.kind != Kind::apply || value.op != Op::add) return std::nullopt;
  const Instruction &sum = pass.code[value.operands[0]], &bias = pass.code[value.operands[1]];
  // A derived uniform may be known only on the device.
  if (sum.kind != Kind::convolved || bias.kind != Kind::uniform || bias.index < pass.derived_uniforms)
    return std::nullopt;
  return LayerOutput{&sum, bias.index};
}

bool is_layer(const Pass& pass) {
  if (pass.stores.empty() || pass.convolutions.empty()) return false;
  const auto suits = [&](const Convolution& each) {
    const Table& table = *each.table;
    const bool is_wide = std::max(table.inputs, table.outputs) >= kLeastChannelsOfALayer;
    return (needs_own_pass(table) || (is_wide && product(table.shape) > 1)) &&
           each.inputs.front().buffer == pass.convolutions.front().inputs.front().buffer;
  };
  const auto is_output = [&](const Store& store) {
    return store.buffer == pass.stores.front().buffer && layer_output(pass, store);
  };
  return std::ranges::all_of(pass.stores, is_output) && std::ranges::all_of(pass.convolutions, suits);
}

}  // namespace fp64sim
