#include "engine/exec/points/ghost_cells.hpp"

#include "engine/plan/interpreter.hpp"

namespace fp64sim {

Index3 source_of_ghost(const Grid& grid, const Field& field, Index3 cell) {
  for (int axis = 0; axis < 3; ++axis) {
    const auto depth = [&](int side) { return field.faces[axis][side].rule == Rule::mirror ? 1 : 0; };
    if (cell[axis] < 0) cell[axis] = depth(0);
    if (cell[axis] == grid.shape[axis]) cell[axis] -= 1 + depth(1);
  }
  return cell;
}

// From the source out to the ghost along z, then y, then x, as edges and corners are filled.
std::vector<GhostFormula> ghost_formulas(const Plan& plan, int field, const Index3& cell,
                                         std::span<const double> scalars) {
  const Field& given = plan.problem.fields[field];
  const Index3 source = source_of_ghost(plan.problem.grid, given, cell);
  std::vector<double> inputs(scalars.begin(), scalars.end());
  for (const Index index : source) inputs.push_back(static_cast<double>(index));
  std::vector<GhostFormula> formulas(given.channels);
  for (int axis = 0; axis < 3; ++axis) {
    if (cell[axis] == source[axis]) continue;
    inputs[scalars.size() + axis] = static_cast<double>(cell[axis]);
    const std::vector<double> rule =
        evaluate(plan.fields[field].first_ghosts[axis][cell[axis] < 0 ? 0 : 1], inputs);
    for (std::size_t channel = 0; channel < formulas.size(); ++channel) {
      const double factor = rule[2 * channel], offset = rule[2 * channel + 1];
      formulas[channel] = {factor * formulas[channel].factor, factor * formulas[channel].offset + offset};
    }
  }
  return formulas;
}

}  // namespace fp64sim
