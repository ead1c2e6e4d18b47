#include "engine/transform/solve/iterative/coarsening.hpp"

#include <algorithm>

namespace fp64sim {
namespace {

using algebra::applied;
using algebra::Expression;
using algebra::where;

// Matches the stencil's first moment, and the larger of its second moment and its response to a wave of four
// cells. A fourth derivative has only the last, and conductances that are too small would overshoot.
std::array<Expression, 2> conductances_along(const LinearOperator& linear, int axis,
                                             const Expression& scale) {
  std::array<Expression, 2> sides{0.0, 0.0};
  Expression first = 0, second = 0, response = 0;
  Index reach = 0;
  for (const auto& [offset, coefficient] : linear.coefficients) {
    const Index distance = std::abs(offset[axis]);
    if (distance == 0) continue;
    const Expression tie = -(scale * coefficient);
    Expression& side = sides[offset[axis] > 0 ? 1 : 0];
    side = side + tie;
    first = first + static_cast<double>(offset[axis]) * tie;
    second = second + static_cast<double>(distance * distance) * tie;
    response = response + (distance % 2 == 1 ? 1.0 : static_cast<double>(distance % 4)) * tie;
    reach = std::max(reach, distance);
  }
  if (reach <= 1) return sides;
  const Expression both = applied(Op::max, {second, response});
  return {(both - first) / 2, (both + first) / 2};
}

// Where flow outweighs diffusion, this takes it upwind.
std::array<Expression, 2> upwind(const std::array<Expression, 2>& sides) {
  const auto of = [&](int side) {
    return applied(Op::max, {sides[side], 0}) - applied(Op::min, {sides[1 - side], 0});
  };
  return {of(0), of(1)};
}

// One less the ghost of a cell that holds 1.
Expression wall_factor(const Face& face, double spacing) {
  if (face.rule == Rule::zero || face.rule == Rule::constant) return 1;
  if (face.rule == Rule::dirichlet) return 2;
  if (face.rule != Rule::robin) return 0;
  const Expression biot = applied(Op::abs, {face.transfer}) * spacing;
  return 2 * biot / (2 + biot);
}

}  // namespace

bool Network::has_axis(int axis) const {
  return conductances[face_number(axis, 0)].number() != 0.0 ||
         conductances[face_number(axis, 1)].number() != 0.0;
}

Expression Network::inflow(int field, bool is_symmetric) const {
  Expression total = 0;
  for (int face = 0; face < 6; ++face) {
    if (!has_axis(face / 2)) continue;
    const bool is_shared = is_symmetric && face % 2 == 0;
    const int stored = std::get<term::FieldRead>(conductances[is_shared ? face + 1 : face].term->node).field;
    total = total + algebra::neighbour(stored, is_shared ? across_face(face) : Index3{}) *
                        algebra::neighbour(field, across_face(face));
  }
  return total;
}

Expression Network::diagonal() const {
  Expression total = sink;
  for (const Expression& conductance : conductances) total = total + conductance;
  return total;
}

Expression upwind_diffusion(const LinearOperator& linear, int axis, const Expression& scale) {
  const auto [low, high] = conductances_along(linear, axis, scale);
  const Expression flow = applied(Op::abs, {high - low}), diffusion = applied(Op::max, {high + low, 0});
  return applied(Op::max, {flow - diffusion, 0}) / 2;
}

Network network_like(const Problem& problem, const LinearOperator& linear, int unknown,
                     const Expression& scale, std::optional<int> solved) {
  Network network;
  // A negative sink, as in Helmholtz's equation, would make a coarse grid resonate.
  network.sink = applied(Op::abs, {scale}) * applied(Op::abs, {linear.sum});
  for (int axis = 0; axis < 3; ++axis) {
    const std::array<Expression, 2> given = upwind(conductances_along(linear, axis, scale));
    if (given[0].number() == 0.0 && given[1].number() == 0.0) continue;
    const std::array<Face, 2>& walls = problem.fields[unknown].faces[axis];
    const auto at_wall = [&](int side) {
      return algebra::has_index(axis, side == 0 ? 0 : static_cast<double>(problem.grid.shape[axis] - 1));
    };
    for (const int side : {0, 1}) {
      const int face = face_number(axis, side);
      Expression inner = given[side];
      if (walls[1 - side].rule == Rule::mirror) inner = inner + where(at_wall(1 - side), given[1 - side], 0);
      Expression kept = 0;  // a tie to a cell that keeps its value
      if (solved) {
        const Expression is_solved = algebra::neighbour(*solved, across_face(face));
        kept = where(is_solved, 0, inner);
        inner = where(is_solved, inner, 0);
      }
      if (walls[side].rule != Rule::periodic) {
        inner =
            where(at_wall(side), wall_factor(walls[side], problem.grid.spacing[axis]) * given[side], inner);
        kept = where(at_wall(side), 0, kept);
      }
      network.conductances[face] = inner;
      network.sink = network.sink + kept;
    }
  }
  return network;
}

GridAxis GridAxis::halved() const {
  return {ceil_div(cells, 2), is_periodic, (cells % 2 == 0 ? 1 + last_width : last_width) / 2};
}

// Distances are in fine cells, between centres.
Expression share_of_coarse_face(const Network& fine, int face, const GridAxis& axis,
                                const Expression& returning,
                                const std::function<Expression(double)>& parameter) {
  const int along = face / 2;
  const bool is_high = face % 2 == 1;
  const GridAxis coarse = axis.halved();
  if (axis.is_periodic && coarse.cells == 1) return 0;
  const Expression& own = fine.conductances[face];
  const auto over_distance = [&](const Expression& ratio) {
    return own - (1 - ratio) * applied(Op::min, {own, returning});
  };
  const double last_pair_starts = 2 * static_cast<double>(coarse.cells - 1);
  const double last_gap = axis.cells % 2 == 0 ? 1 : (1 + axis.last_width) / 2;
  const Expression meets_last_pair =
      algebra::has_index(along, parameter(last_pair_starts - (is_high ? 1 : 0)));
  const Expression inner =
      over_distance(where(meets_last_pair, parameter(last_gap / (1 + coarse.last_width)), 0.5));

  Expression outer = over_distance(parameter((1 + axis.last_width) / 2 / (1 + coarse.last_width)));
  if (!axis.is_periodic) {
    // The centre moves away from the wall by this share of the way to the next cell, which lies in series.
    const double outermost = is_high ? axis.last_width : 1;
    const double next = !is_high && axis.cells == 2 ? axis.last_width : 1;
    const Expression moved = parameter(is_high && axis.cells % 2 == 1 ? 0 : next / (outermost + next));
    const Expression& inward = fine.conductances[face ^ 1];
    const Expression in_series = where(0 < inward, inward / (inward + moved * own), 0);
    outer = own * applied(Op::max, {in_series, 1 - moved});
  }
  const Expression half = algebra::make_term(term::CellIndex{along}) * Expression(0.5);
  const Expression is_odd = applied(Op::floor, {half}) < half;
  return where(algebra::has_index(along, is_high ? parameter(static_cast<double>(axis.cells - 1)) : 0.0),
               outer, is_high ? where(is_odd, inner, 0) : where(is_odd, 0, inner));
}

std::optional<Expression> joined_by_formula(const Expression& value, const Index3& coarsening,
                                            const Index3& fine_shape) {
  if (!value.term->contains_only<term::Constant, term::Param, term::CellIndex, term::Apply>())
    return std::nullopt;
  Expression sum = value;
  for (int axis = 0; axis < 3; ++axis) {
    if (coarsening[axis] == 1) continue;
    const auto at = [&](const Expression& index) -> Expression {
      return algebra::replaced(sum.term, [&](const TermPtr& part) {
        const auto* own = std::get_if<term::CellIndex>(&part->node);
        return own != nullptr && own->axis == axis ? index.term : nullptr;
      });
    };
    const Expression first = 2 * Expression(algebra::make_term(term::CellIndex{axis})), second = first + 1;
    sum = at(first) + where(second < static_cast<double>(fine_shape[axis]), at(second), 0);
  }
  return sum;
}

}  // namespace fp64sim
