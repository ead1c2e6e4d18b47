// Makes the operator of a coarser grid, whose cells join two of the finer one's along some axes.
//
// Every coarse operator has seven points, as a network has: a conductance through each face of a cell, and a
// sink. What crosses a coarse face is the sum of what crosses the fine ones, over the longer distance. So the
// coarse grids see masks, jumps and walls, whatever the stencil on the finest one is.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/transform/solve/linear_operator.hpp"

namespace fp64sim {

constexpr int face_number(int axis, int side) { return 2 * axis + side; }
constexpr Index3 across_face(int face) {
  Index3 offset{};
  offset[face / 2] = face % 2 == 0 ? -1 : 1;
  return offset;
}

// At each cell, sink * u + the sum of conductance * (u - neighbour). Beyond a wall the neighbour is 0.
struct Network {
  std::vector<algebra::Expression> conductances = std::vector<algebra::Expression>(6, 0.0);  // by face
  algebra::Expression sink = 0;

  bool has_axis(int axis) const;
  // The sum of conductance * neighbour, where the conductances are fields. If they are symmetric, only those
  // of the high faces are read, which halves their traffic.
  algebra::Expression inflow(int field, bool is_symmetric) const;
  algebra::Expression diagonal() const;
};

// What taking the flow along this axis upwind adds to each face's conductance, in `scale` times the operator.
algebra::Expression upwind_diffusion(const LinearOperator& linear, int axis,
                                     const algebra::Expression& scale);

// The network that is most like `scale` times the operator. `solved` is a field that is 1 in the cells that
// are solved for and 0 elsewhere, if there can be both.
Network network_like(const Problem& problem, const LinearOperator& linear, int unknown,
                     const algebra::Expression& scale, std::optional<int> solved);

// One axis of a grid. All its cells are equally wide but the last.
struct GridAxis {
  Index cells = 1;
  bool is_periodic = false;
  double last_width = 1;  // as a share of the others'

  GridAxis halved() const;
};

// What a cell adds to the conductance through this face of its coarse cell, along an axis that is halved.
// `returning` is the neighbour's conductance through the same face: what they share is diffusion, which falls
// with the distance, and the rest is flow, which does not. `parameter` makes a term of a number.
algebra::Expression share_of_coarse_face(const Network& fine, int face, const GridAxis& axis,
                                         const algebra::Expression& returning,
                                         const std::function<algebra::Expression(double)>& parameter);

// The sum of `value` over the fine cells of a coarse one, as the coarse grid can work it out for itself.
// There is none unless `value` is a formula of the indices alone.
std::optional<algebra::Expression> joined_by_formula(const algebra::Expression& value,
                                                     const Index3& coarsening, const Index3& fine_shape);

}  // namespace fp64sim
