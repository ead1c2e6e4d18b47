#include "engine/plan/boxes/simplify.hpp"

#include <bit>
#include <map>
#include <utility>

namespace fp64sim {
namespace {

// Other numbers stay as they are computed, so that one kernel serves all their values.
std::optional<Instruction> as_constant(const ValueRange& range) {
  if (!range.is_single() || (range.lo != 0 && range.lo != 1)) return std::nullopt;
  return Instruction{.bits = std::bit_cast<std::uint64_t>(range.lo)};
}

// The operand that is the result.
std::optional<Value> operand_passed_on(const Instruction& each, const BoxFacts& facts) {
  const auto [a, b, c] = each.operands;
  const auto is_one = [&](Value value) {
    return facts.reads_position[value] && facts.ranges[value].lo == 1 && facts.ranges[value].hi == 1;
  };
  if (const std::optional<bool> truth = facts.truths[a]; each.op == Op::where && truth) return *truth ? b : c;
  if (each.op == Op::multiply && (is_one(a) || is_one(b))) return is_one(a) ? b : a;
  return std::nullopt;
}

// Of an FMA, if that is exactly +0 or -0.
std::optional<Instruction> vanishing_product(Instruction each, const BoxFacts& facts) {
  const ValueRange &a = facts.ranges[each.operands[0]], &b = facts.ranges[each.operands[1]];
  if (each.op != Op::fma || (a.truth() != false && b.truth() != false)) return std::nullopt;
  each.op = Op::multiply;
  return as_constant(range_of(each, {a, b}));
}

void rename_operands(Instruction& each, const std::vector<Value>& names) {
  for (std::size_t i = 0; i < operands_of(each).size(); ++i) each.operands[i] = names[each.operands[i]];
}

}  // namespace

Pass simplified_on(const BoxFacts& facts, Pass pass) {
  std::vector<Value> names;
  const auto add = [&](const Instruction& instruction) {
    pass.code.push_back(instruction);
    return static_cast<Value>(pass.code.size()) - 1;
  };
  for (Instruction each : std::exchange(pass.code, {})) {
    if (each.kind != Instruction::Kind::apply || !facts.reads_position[names.size()]) {
      rename_operands(each, names);  // a param that happens to be 0 or 1 should not need other kernels
      names.push_back(add(each));
    } else if (const std::optional<Value> operand = operand_passed_on(each, facts)) {
      names.push_back(names[*operand]);
    } else if (const std::optional<Instruction> constant = as_constant(facts.ranges[names.size()])) {
      names.push_back(add(*constant));
    } else if (const std::optional<Instruction> zero = vanishing_product(each, facts)) {
      names.push_back(add({each.kind, Op::add, {add(*zero), names[each.operands[2]]}}));
    } else {
      rename_operands(each, names);
      names.push_back(add(each));
    }
  }
  std::vector<Store> stores = pass.stores;
  for (Store& store : stores) store.value = names[store.value];
  return with_stores(std::move(pass), std::move(stores));
}

Pass with_stores(Pass pass, std::vector<Store> stores) {
  const std::vector<Instruction> code = std::exchange(pass.code, {});
  std::vector<bool> is_used(code.size());
  for (const Store& store : stores) is_used[store.value] = true;
  for (std::size_t value = code.size(); value-- > 0;) {
    for (const Value operand : operands_of(code[value]))
      is_used[operand] = is_used[operand] || is_used[value];
  }

  const std::vector<Convolution> convolutions = std::exchange(pass.convolutions, {});
  std::map<int, int> convolution_names;
  std::vector<Value> names(code.size());
  for (std::size_t value = 0; value < code.size(); ++value) {
    if (!is_used[value]) continue;
    names[value] = static_cast<Value>(pass.code.size());
    Instruction& each = pass.code.emplace_back(code[value]);
    rename_operands(each, names);
    if (each.kind != Instruction::Kind::convolved) continue;
    const auto [entry, is_new] = convolution_names.try_emplace(each.index, pass.convolutions.size());
    if (is_new) pass.convolutions.push_back(convolutions[each.index]);
    each.index = entry->second;
  }
  for (Store& store : stores) store.value = names[store.value];
  pass.stores = std::move(stores);
  return pass;
}

Pass without_kept_values(const Pass& pass, std::span<const int> old) {
  std::vector<Store> stores = pass.stores;
  std::erase_if(stores, [&](const Store& store) {
    const Instruction& value = pass.code[store.value];
    return value.kind == Instruction::Kind::load && value.access == Access{old[store.buffer], store.channel};
  });
  return with_stores(pass, std::move(stores));
}

}  // namespace fp64sim
