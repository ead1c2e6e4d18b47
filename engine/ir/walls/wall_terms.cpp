#include "engine/ir/walls/wall_terms.hpp"

#include <algorithm>
#include <cmath>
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

std::pair<int, Index> layer_of(const Term& wall_term) {
  const std::vector<TermPtr>& sides = wall_term.operands[0]->operands;
  return {std::get<term::CellIndex>(sides[1]->node).axis, static_cast<Index>(sides[0]->value()->front())};
}

algebra::Expression nan_if_wall_is_lost(const algebra::Expression& is_lost,
                                        const algebra::Expression& value) {
  return algebra::where(is_lost, NAN, value);
}

bool may_lose_a_wall(const Problem& problem) {
  const auto is_nan = [](const Term& part) {
    return part.value() != nullptr && std::isnan(part.value()->front());
  };
  const auto may_be_lost = [&](const Term& part) { return is_wall_term(part) && any_part(part, is_nan); };
  return std::ranges::any_of(terms_in(problem.step),
                             [&](const TermPtr& each) { return any_part(*each, may_be_lost); });
}

std::array<std::array<Index, 2>, 3> depths_of_wall_terms(const std::vector<const Term*>& parts,
                                                         const Index3& shape) {
  std::array<std::array<Index, 2>, 3> depths{};
  for (const Term* part : parts) {
    if (!is_wall_term(*part)) continue;
    const auto [axis, index] = layer_of(*part);
    const Index from_low = index + 1, from_high = shape[axis] - index;
    Index& depth = depths[axis][from_low <= from_high ? 0 : 1];
    depth = std::max(depth, std::min(from_low, from_high));
  }
  return depths;
}

}  // namespace fp64sim
