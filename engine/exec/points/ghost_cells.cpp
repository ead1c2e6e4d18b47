#include "engine/exec/points/ghost_cells.hpp"

#include <algorithm>

#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

// The ghost is factor * its source + offset.
struct GhostFormula {
  double factor = 1;
  double offset = 0;
};

// By channel. From the source out to the ghost along z, then y, then x, as edges and corners are filled.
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

}  // namespace

Index3 source_of_ghost(const Grid& grid, const Field& field, Index3 cell) {
  for (int axis = 0; axis < 3; ++axis) {
    const auto depth = [&](int side) { return field.faces[axis][side].rule == Rule::mirror ? 1 : 0; };
    if (cell[axis] < 0) cell[axis] = depth(0);
    if (cell[axis] == grid.shape[axis]) cell[axis] -= 1 + depth(1);
  }
  return cell;
}

std::vector<Index3> cells_behind(const Grid& grid, const Field& field, const PointWeights& weights) {
  std::vector<Index3> cells;
  weights.for_each([&](const Index3& cell, double) { cells.push_back(source_of_ghost(grid, field, cell)); });
  std::ranges::sort(cells);
  cells.erase(std::unique(cells.begin(), cells.end()), cells.end());
  return cells;
}

// A ghost's share goes to the cell that it is made from before either is multiplied. So on a `dirichlet` wall
// that cell's share is exactly 0, and the wall's value keeps all its digits.
GhostShares ghost_shares(const Plan& plan, const Probe& probe, const PointWeights& weights,
                         std::span<const double> scalars) {
  const Grid& grid = plan.problem.grid;
  const Field& field = plan.problem.fields[probe.field];
  const std::size_t columns = probe.channels.size();
  GhostShares result{cells_behind(grid, field, weights), {}, std::vector<double>(columns)};
  result.shares.resize(result.cells.size() * columns);
  weights.for_each([&](const Index3& cell, double weight) {
    const auto place =
        std::ranges::lower_bound(result.cells, source_of_ghost(grid, field, cell)) - result.cells.begin();
    const std::vector<GhostFormula> formulas = ghost_formulas(plan, probe.field, cell, scalars);
    for (std::size_t column = 0; column < columns; ++column) {
      result.shares[place * columns + column] += weight * formulas[probe.channels[column]].factor;
      result.offsets[column] += weight * formulas[probe.channels[column]].offset;
    }
  });
  return result;
}

}  // namespace fp64sim
