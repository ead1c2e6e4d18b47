#include "engine/ir/wall_terms.hpp"

#include <algorithm>
#include <optional>

namespace fp64sim {

algebra::Expression is_wall_layer(int axis, Index index) {
  return algebra::applied(Op::equal, {static_cast<double>(index), algebra::make_term(term::CellIndex{axis})});
}

bool is_wall_term(const Term& term) {
  const auto is = [](const Term& part, Op op) {
    return part.is<term::Apply>() && std::get<term::Apply>(part.node).op == op;
  };
  if (!is(term, Op::where) || !is(*term.operands[0], Op::equal)) return false;
  const std::vector<TermPtr>& sides = term.operands[0]->operands;
  const std::optional<double> number = algebra::Expression(sides[0]).number();
  return number && is_whole(*number) && sides[1]->is<term::CellIndex>() &&
         term.operands[2]->channels == term.channels;
}

std::array<std::array<Index, 2>, 3> depths_of_wall_terms(const std::vector<const Term*>& parts,
                                                         const Index3& shape) {
  std::array<std::array<Index, 2>, 3> depths{};
  for (const Term* part : parts) {
    if (!is_wall_term(*part)) continue;
    const std::vector<TermPtr>& sides = part->operands[0]->operands;
    const int axis = std::get<term::CellIndex>(sides[1]->node).axis;
    const auto index = static_cast<Index>(sides[0]->value()->front());
    const Index from_low = index + 1, from_high = shape[axis] - index;
    Index& depth = depths[axis][from_low <= from_high ? 0 : 1];
    depth = std::max(depth, std::min(from_low, from_high));
  }
  return depths;
}

}  // namespace fp64sim
