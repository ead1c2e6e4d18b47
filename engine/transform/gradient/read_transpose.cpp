#include "engine/transform/gradient/read_transpose.hpp"

#include <algorithm>
#include <utility>

#include "engine/ir/weights.hpp"

namespace fp64sim::gradient {
namespace {

constexpr std::size_t kMostRoutes = 64;  // in one expression; boxes at the walls take any number

Stencil one_tap(const Index3& shift) {
  Stencil tap = filled(Index3{1, 1, 1}, 1);
  tap.name = "a shift";
  tap.center = Index3{} - shift;
  tap.hidden = true;
  return tap;
}

// A field's own channels, in order, are that field.
Expression joined(const Problem& problem, const std::vector<Expression>& channels) {
  const auto* first = std::get_if<term::FieldRead>(&channels.front().term->node);
  if (first == nullptr || problem.fields[first->field].channels != std::ssize(channels))
    return stacked(channels);
  const Expression whole = algebra::whole_field(problem, first->field);
  for (int each = 0; each < std::ssize(channels); ++each) {
    if (channel(whole, each).term != channels[each].term) return stacked(channels);
  }
  return whole;
}

}  // namespace

std::vector<Route> routes_of(const Grid& grid, const Walls& walls, const Index3& shift) {
  const Index3 near = within_one_reflection(one_tap(shift), grid.shape, walls).offset({});
  std::vector<Route> routes{{grid.box(), Index3{} - near, 1}};
  for (const GhostRegion& region : ghost_regions(grid.shape, walls, Offsets().moved(near))) {
    Index3 layers{1, 1, 1};
    for (const int axis : {kZ, kY, kX}) {
      if (region.is_beyond(axis)) layers[axis] = region.ghosts.extent()[axis];
    }
    for (Index number = 0; number < product(layers); ++number) {
      const Index3 ghost = region.ghosts.lo + cell_at(number, layers);
      Route route = routes.front();
      CellIndices place = own_cell_indices();
      for (const int axis : {kZ, kY, kX}) {
        if (!region.is_beyond(axis)) continue;
        const Index source = region.source(axis, ghost[axis]);
        route.cells = route.cells.with_range(axis, source, source + 1);
        route.to_reader[axis] = ghost[axis] - near[axis] - source;
        place[axis] = static_cast<double>(ghost[axis]);
      }
      route.factor = ghost_factor(grid, walls, region, place);
      routes.push_back(std::move(route));
    }
  }
  return routes;
}

Expression transposed_shift(Workspace& workspace, const Walls& walls, const Index3& shift,
                            const Expression& cotangent) {
  Problem& problem = workspace.problem;
  const std::vector<Route> routes = routes_of(problem.grid, walls, shift);
  if (routes.size() > kMostRoutes) {
    problem.stencils.push_back(one_tap(shift));
    return transposed_kernel(workspace, walls, static_cast<int>(problem.stencils.size()) - 1, {},
                             {cotangent});
  }
  std::vector<Expression> shares;
  shares.reserve(routes.size());
  for (const auto& [cells, to_reader, factor] : routes) {
    const Expression share = times(factor, workspace.at_offset(cotangent, to_reader, walls));
    shares.push_back(where(lies_in(cells, problem.grid.shape), share, 0));
  }
  return sum_of(shares);
}

Expression transposed_kernel(Workspace& workspace, const Walls& walls, int stencil, const Index3& shift,
                             const std::vector<Expression>& cotangents) {
  const int kernel = workspace.transposed(stencil, shift);
  const Problem& problem = workspace.problem;
  Transposition use{kernel, joined(problem, cotangents).term, {}, true, walls};
  pad_or_fold(problem, Offsets().moved(shift).through(problem.stencils[stencil]), use);
  const auto* read = std::get_if<term::FieldRead>(&use.argument->node);
  if (read == nullptr || use.argument != algebra::whole_field(problem, read->field).term ||
      !is_padded(problem, use, Obedience::exact))
    use.argument = workspace.stored(use.argument, use.padding).term;
  Stages folding;
  const TermPtr result = workspace.adjoints.add(use, folding);
  for (Stage& stage : folding) workspace.stages().push_back(std::move(stage));
  return result;
}

}  // namespace fp64sim::gradient
