#include "engine/ir/at_cell.hpp"

namespace fp64sim {

CellIndices own_cell_indices() {
  const auto index = [](int axis) { return algebra::make_term(term::CellIndex{axis}); };
  return {index(kZ), index(kY), index(kX)};
}

algebra::Expression lies_in(const Box& box, const Index3& shape) {
  algebra::Expression all = 1;
  const auto require = [&](const algebra::Expression& condition) {
    all = all.number() ? condition : algebra::applied(Op::logical_and, {all, condition});
  };
  const CellIndices cell = own_cell_indices();
  for (const int axis : {kZ, kY, kX}) {
    if (box.lo[axis] > 0) require(static_cast<double>(box.lo[axis]) <= cell[axis]);
    if (box.hi[axis] < shape[axis]) require(cell[axis] < static_cast<double>(box.hi[axis]));
  }
  return all;
}

algebra::Expression at_cell(const Grid& grid, const TermPtr& term, const CellIndices& cell) {
  return algebra::replaced(term, [&](const TermPtr& part) -> TermPtr {
    if (const auto* index = std::get_if<term::CellIndex>(&part->node)) return cell[index->axis].term;
    if (const auto* centre = std::get_if<term::Coordinate>(&part->node))
      return (grid.origin[centre->axis] + (cell[centre->axis] + 0.5) * grid.spacing[centre->axis]).term;
    const auto* shifted = std::get_if<term::Shifted>(&part->node);
    if (shifted == nullptr) return nullptr;
    CellIndices moved = cell;
    for (const int axis : {kZ, kY, kX}) moved[axis] = cell[axis] + static_cast<double>(shifted->shift[axis]);
    return at_cell(grid, part->operands[0], moved).term;
  });
}

}  // namespace fp64sim
