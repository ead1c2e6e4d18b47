#include "engine/plan/hoist/hoisted.hpp"

namespace fp64sim {

Index3 reach_through_hoisted(Plan& plan, const Call& call, const Index3& growth) {
  Index3 furthest{};
  for (const Instruction& read : plan.passes[call.pass].code) {
    if (read.kind != Instruction::Kind::load) continue;
    const std::optional<int> number = plan.slots[call.slots[read.access.buffer]].hoisted;
    if (!number) continue;
    const Call& fill = plan.hoisted->fields[*number].fill;
    for (const Instruction& input : plan.passes[fill.pass].code) {
      if (input.kind != Instruction::Kind::load) continue;
      const Index3 offset = read.access.offset + input.access.offset;
      const Index3 reach = growth + max_each(offset, Index3{} - offset);
      FieldPlan& field = plan.fields[plan.slots[fill.slots[input.access.buffer]].field.value()];
      field.reach = max_each(field.reach, reach);
      furthest = max_each(furthest, reach);
    }
  }
  return furthest;
}

}  // namespace fp64sim
