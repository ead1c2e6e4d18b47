#include "engine/plan/layer.hpp"

#include <algorithm>

namespace fp64sim {
namespace {

constexpr int kMostChannelsInCode = 32;
constexpr int kLeastChannelsOfALayer = 17;  // with fewer, a kernel for the table's own shape is faster

}  // namespace

bool needs_own_pass(const Table& table) {
  return table.is_list || std::max(table.inputs, table.outputs) > kMostChannelsInCode;
}

bool is_layer(const Pass& pass) {
  if (pass.stores.empty() || pass.convolutions.empty()) return false;
  const auto suits = [&](const Convolution& each) {
    const Table& table = *each.table;
    const bool is_wide = std::max(table.inputs, table.outputs) >= kLeastChannelsOfALayer;
    return (needs_own_pass(table) || (is_wide && product(table.shape) > 1)) &&
           each.inputs.front().buffer == pass.convolutions.front().inputs.front().buffer;
  };
  const auto is_sum = [](const Instruction& each) { return each.kind == Instruction::Kind::convolved; };
  const auto goes_with_first = [&](const Store& store) { return store.buffer == pass.stores.front().buffer; };
  return std::ranges::all_of(pass.code, is_sum) && std::ranges::all_of(pass.convolutions, suits) &&
         std::ranges::all_of(pass.stores, goes_with_first);
}

}  // namespace fp64sim
