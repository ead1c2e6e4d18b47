#include "engine/plan/lower/number_roles.hpp"

#include <bit>
#include <cmath>
#include <map>
#include <optional>

namespace fp64sim {
namespace {

constexpr std::size_t kUsesThatFitInRegisters = 6;
constexpr unsigned kFromFields = 1U << 3;  // the bits below are the axes' indices

// What a number does, and to what.
struct NumberRole {
  std::uint64_t bits;
  std::optional<Op> op{};  // none for an output
  Instruction::Kind partner_kind{};
  Op partner_op{};
  unsigned partner_sources = 0;
  std::size_t use = 0;  // where each has its own uniform
  auto operator<=>(const NumberRole&) const = default;
};

Op op_at_operand(Op op, std::size_t operand) {
  if (op == Op::fma) return operand < 2 ? Op::multiply : Op::add;
  return op == Op::subtract ? Op::add : op;
}

bool stays_in_code(const NumberRole& role) {
  const auto number = std::bit_cast<double>(role.bits);
  const bool is_arithmetic =
      !role.op || role.op == Op::add || role.op == Op::multiply || role.op == Op::divide;
  return !is_arithmetic && (number == 0 || std::abs(number) == 1);
}

}  // namespace

std::vector<NumberUse> uses_of_numbers(std::span<Instruction> code, std::span<const Value> users,
                                       std::span<Value* const> outputs) {
  using Kind = Instruction::Kind;
  std::vector<std::pair<Value*, NumberRole>> roles;
  std::vector<unsigned> sources(code.size());
  for (const Value user : users) {
    Instruction& each = code[user];
    if (each.is_index()) sources[user] = 1U << each.index;
    if (each.kind == Kind::load || each.kind == Kind::convolved) sources[user] = kFromFields;
    for (std::size_t i = 0; i < operands_of(each).size(); ++i) {
      Value& operand = each.operands[i];
      sources[user] |= sources[operand];
      if (code[operand].kind != Kind::constant) continue;
      const Value partner = each.operands[i == 0 ? 1 : 0];
      roles.emplace_back(&operand, NumberRole{code[operand].bits, op_at_operand(each.op, i),
                                              code[partner].kind, code[partner].op, sources[partner]});
    }
  }
  for (Value* output : outputs) {
    if (code[*output].kind == Kind::constant) roles.emplace_back(output, NumberRole{code[*output].bits});
  }

  std::map<NumberRole, int> uniforms;
  std::vector<NumberUse> uses;
  for (auto& [place, role] : roles) {
    if (stays_in_code(role)) continue;
    if (roles.size() <= kUsesThatFitInRegisters) role.use = uses.size();
    uses.push_back({place, uniforms.try_emplace(role, uniforms.size()).first->second});
  }
  return uses;
}

}  // namespace fp64sim
