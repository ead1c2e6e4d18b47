#include "kernels/cuda/stream/leads.hpp"

#include <algorithm>
#include <limits>
#include <map>

namespace fp64sim::cuda {
namespace {

using Kind = Instruction::Kind;

int plane_of(const Access& access) { return static_cast<int>(access.offset[0]); }

// The last planes of a channel that a pass needs.
struct Front {
  int any = std::numeric_limits<int>::min();  // one more where it has to go through shared memory
  int lateral = std::numeric_limits<int>::min();
};

}  // namespace

std::vector<int> leads_of(std::span<const Instruction> code) {
  std::map<std::pair<int, int>, Front> fronts;  // by buffer and channel
  for (const Instruction& each : code) {
    if (each.kind != Kind::load) continue;
    Front& front = fronts[{each.access.buffer, each.access.channel}];
    front.any = std::max(front.any, plane_of(each.access) + (is_lateral(each.access) ? 1 : 0));
    if (is_lateral(each.access)) front.lateral = std::max(front.lateral, plane_of(each.access));
  }

  constexpr int kAnyTime = std::numeric_limits<int>::max();
  std::vector<int> leads(code.size(), kAnyTime);
  std::vector<bool> is_early(code.size());
  for (std::size_t i = 0; i < code.size(); ++i) {
    const Instruction& each = code[i];
    if (each.kind == Kind::load) {
      const Front& front = fronts.at({each.access.buffer, each.access.channel});
      is_early[i] = is_lateral(each.access);
      leads[i] = (is_early[i] ? front.lateral : front.any) - plane_of(each.access);
    }
    if (each.is_index() && each.index == 0) leads[i] = 0;
    for (const Value operand : operands_of(each)) {
      leads[i] = std::min(leads[i], leads[operand]);
      is_early[i] = is_early[i] || is_early[operand];
    }
  }
  std::vector<int> first_use(code.size(), 0);
  for (std::size_t i = code.size(); i-- > 0;) {
    if (!is_early[i]) leads[i] = first_use[i];
    for (const Value operand : operands_of(code[i]))
      first_use[operand] = std::max(first_use[operand], leads[i]);
  }
  return leads;
}

}  // namespace fp64sim::cuda
