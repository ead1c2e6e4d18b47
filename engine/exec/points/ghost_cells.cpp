#include "engine/exec/points/ghost_cells.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/ir/at_cell.hpp"
#include "engine/plan/interpreter.hpp"

namespace fp64sim {
namespace {

// The ghost is factor * its source + offset.
struct GhostFormula {
  double factor = 1;
  double offset = 0;
};

// From the source out to the ghost along z, then y, then x, as edges and corners are filled. For each wall on
// the way it calls visit(axis, side, the ghost reached, that wall's factor and offset for each channel).
template <class Visit>
void cross_walls(const Plan& plan, int field, const Index3& cell, std::span<const double> scalars,
                 const Visit& visit) {
  Index3 reached = source_of_ghost(plan.problem.grid, plan.problem.fields[field], cell);
  for (int axis = 0; axis < 3; ++axis) {
    if (cell[axis] == std::exchange(reached[axis], cell[axis])) continue;
    std::vector<double> inputs(scalars.begin(), scalars.end());
    for (const Index index : reached) inputs.push_back(static_cast<double>(index));
    const int side = cell[axis] < 0 ? 0 : 1;
    visit(axis, side, reached, evaluate(plan.fields[field].first_ghosts[axis][side], inputs));
  }
}

std::vector<GhostFormula> ghost_formulas(const Plan& plan, int field, const Index3& cell,
                                         std::span<const double> scalars) {
  std::vector<GhostFormula> formulas(plan.problem.fields[field].channels);
  cross_walls(plan, field, cell, scalars, [&](int, int, const Index3&, const std::vector<double>& rule) {
    for (std::size_t channel = 0; channel < formulas.size(); ++channel) {
      const double factor = rule[2 * channel], offset = rule[2 * channel + 1];
      formulas[channel] = {factor * formulas[channel].factor, factor * formulas[channel].offset + offset};
    }
  });
  return formulas;
}

// With a = h dx / 2, Robin's ghost is (2 a g + (1 - a) inside) / (1 + a).
double slope_of_ghost(const Grid& grid, const Face& face, const Gradient::WallSlope& slope,
                      const Index3& ghost, int channel, std::span<const double> scalars, double inside) {
  CellIndices place{static_cast<double>(ghost[kZ]), static_cast<double>(ghost[kY]),
                    static_cast<double>(ghost[kX])};
  if (face.rule != Rule::constant)
    place[slope.axis] = static_cast<double>(ghost[slope.axis]) + 0.5 - slope.side;
  const auto at_this_time = [&](const TermPtr& part) -> TermPtr {
    std::optional<int> index;
    if (part->is<term::Time>()) index = HostCode::kTime;
    if (part->is<term::StepNumber>()) index = HostCode::kStep;
    if (part->is<term::TimeStep>()) index = HostCode::kDt;
    if (const auto* read = std::get_if<term::ScalarRead>(&part->node))
      index = HostCode::kFirstScalar + read->scalar;
    return index ? algebra::Expression(scalars[*index]).term : nullptr;
  };
  const auto number = [&](const TermPtr& term) {
    if (!term) return 0.0;
    const TermPtr folded = algebra::replaced(at_cell(grid, term, place).term, at_this_time);
    return folded->value()->at(folded->channels == 1 ? 0 : channel);
  };
  const double spacing = grid.spacing[slope.axis];
  if (face.rule == Rule::constant) return number(slope.value);
  if (face.rule == Rule::dirichlet) return 2 * number(slope.value);
  if (face.rule == Rule::neumann) return spacing * number(slope.value);
  const double a = number(face.transfer) * spacing / 2;
  return (2 * a * number(slope.value) +
          spacing * number(slope.transfer) * (number(face.value) - inside) / (1 + a)) /
         (1 + a);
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

std::vector<double> slopes_through_walls(const Plan& plan, const Probe& probe, const PointWeights& weights,
                                         std::span<const Gradient::WallSlope> slopes,
                                         std::span<const double> scalars,
                                         const std::function<double(const Index3&, std::size_t)>& value_of) {
  const Grid& grid = plan.problem.grid;
  const Field& field = plan.problem.fields[probe.field];
  const std::size_t columns = probe.channels.size();
  std::vector<double> results(slopes.size() * columns);
  for (std::size_t place = 0; place < results.size(); ++place) {
    const Gradient::WallSlope& slope = slopes[place / columns];
    const int channel = probe.channels[place % columns];
    weights.for_each([&](const Index3& cell, double weight) {
      double value = value_of(source_of_ghost(grid, field, cell), place % columns), change = 0;
      const auto cross = [&](int axis, int side, const Index3& ghost, const std::vector<double>& rule) {
        const double factor = rule[2 * static_cast<std::size_t>(channel)];
        change *= factor;
        if (axis == slope.axis && side == slope.side)
          change += slope_of_ghost(grid, field.faces[axis][side], slope, ghost, channel, scalars, value);
        value = factor * value + rule[2 * static_cast<std::size_t>(channel) + 1];
      };
      cross_walls(plan, probe.field, cell, scalars, cross);
      results[place] += weight * change;
    });
  }
  return results;
}

std::span<const Gradient::WallSlope> wall_slopes_of(const Problem& problem, int probe) {
  if (!problem.gradient) return {};
  const auto found = std::ranges::find(problem.gradient->probes, probe, &Gradient::Probed::probe);
  if (found == problem.gradient->probes.end()) return {};
  return found->wall_slopes;
}

}  // namespace fp64sim
