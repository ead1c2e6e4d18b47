#include "engine/transform/adjoint/wall_transpose.hpp"

#include <algorithm>

#include "engine/ir/weights.hpp"

namespace fp64sim {

Face linear_part_of(const Face& face) {
  if (face.rule == Rule::constant) return {Rule::zero, {}, {}};
  if (face.rule == Rule::neumann) return {Rule::reflect, {}, {}};
  return {face.rule, face.value ? algebra::Expression(0.0).term : nullptr, face.transfer};
}

bool folds_back(const Face& face) {
  return face.rule != Rule::none && face.rule != Rule::zero && face.rule != Rule::constant &&
         face.rule != Rule::periodic;
}

Box GhostRegion::sources() const {
  Box box;
  for (const int axis : {kZ, kY, kX}) {
    const Index first = source(axis, ghosts.lo[axis]), last = source(axis, ghosts.hi[axis] - 1);
    box = box.with_range(axis, std::min(first, last), std::max(first, last) + 1);
  }
  return box;
}

std::vector<GhostRegion> ghost_regions(const Index3& shape, const Walls& walls, const Offsets& read_at) {
  std::vector<GhostRegion> regions{{.ghosts = {{}, shape}}};
  for (const int axis : {kZ, kY, kX}) {
    const Index last = shape[axis] - 1;
    const std::vector<GhostRegion> between_walls = regions;
    for (const int side : {0, 1}) {
      const Face& face = walls[axis][side];
      const Index depth = side == 0 ? -read_at.lowest[axis] : read_at.highest[axis];
      if (depth <= 0 || !folds_back(face)) continue;
      const Index first = side == 0 ? -depth : last + 1, edge = side * last;
      const Index outwards = face.rule == Rule::mirror ? 0 : 2 * side - 1;  // `mirror` turns round a centre
      const bool is_nearest = face.rule == Rule::nearest;
      for (GhostRegion region : between_walls) {
        region.ghosts = region.ghosts.with_range(axis, first, first + depth);
        region.origin[axis] = is_nearest ? edge : 2 * edge + outwards;
        region.slope[axis] = is_nearest ? 0 : -1;
        regions.push_back(region);
      }
    }
  }
  regions.erase(regions.begin());
  return regions;
}

// Ghosts are filled along z, then y, then x. So a wall's h is taken at the ghost along the earlier axes, and
// at its source along the later ones.
algebra::Expression ghost_factor(const Grid& grid, const Walls& walls, const GhostRegion& region,
                                 const CellIndices& ghost) {
  algebra::Expression factor = 1;
  for (const int axis : {kZ, kY, kX}) {
    if (!region.is_beyond(axis)) continue;
    const bool is_high = region.ghosts.lo[axis] > 0;
    const Face& face = walls[axis][is_high ? 1 : 0];
    if (face.rule == Rule::dirichlet) factor = -factor;
    if (face.rule != Rule::robin) continue;
    const double wall = is_high ? static_cast<double>(grid.shape[axis]) - 0.5 : -0.5;
    CellIndices place = ghost;
    place[axis] = wall;
    for (int later = axis + 1; later < 3; ++later) {
      place[later] =
          static_cast<double>(region.origin[later]) + static_cast<double>(region.slope[later]) * ghost[later];
    }
    const algebra::Expression distance = (is_high ? 1 : -1) * grid.spacing[axis] * (ghost[axis] - wall);
    const algebra::Expression a = distance * at_cell(grid, face.transfer, place);
    factor = factor * ((1 - a) / (1 + a));
  }
  return factor;
}

// Two reflecting walls make the ghosts periodic. Under the other rules, far ghosts are all alike.
Stencil within_one_reflection(Stencil stencil, const Index3& shape, const Walls& walls) {
  for (const int axis : {kZ, kY, kX}) {
    const std::array<Face, 2>& faces = walls[axis];
    const auto are_both = [&](Rule rule) { return faces[0].rule == rule && faces[1].rule == rule; };
    const Index half_period = are_both(Rule::mirror) ? shape[axis] - 1 : shape[axis];
    if (std::ranges::none_of(faces, folds_back) || reach(stencil)[axis] <= half_period) continue;
    const bool repeats = half_period > 0 && (are_both(Rule::mirror) || are_both(Rule::reflect));
    stencil = with_taps_moved(stencil, axis, [&](Index offset) {
      return repeats ? wrap(offset + half_period, 2 * half_period) - half_period
                     : std::clamp(offset, -half_period, half_period);
    });
  }
  return stencil;
}

}  // namespace fp64sim
