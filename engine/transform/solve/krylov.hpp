// One iteration of a Krylov method, as stages.
//
// Each stage takes its step lengths from sums of its own, so a GPU keeps them to itself, and nothing but
// fields passes from one iteration to the next.
#pragma once

#include <optional>
#include <vector>

#include "engine/transform/solve/multigrid.hpp"

namespace fp64sim {

struct Krylov {
  const LinearOperator& linear;
  const Multigrid& multigrid;
  int unknown;
  int residual;
  int direction;
  std::array<int, 2> work;     // the multigrid's
  algebra::Expression solved;  // 1 in the cells that are solved for, and 0 elsewhere
  algebra::Expression weight;  // of each cell in an inner product
  algebra::Expression unit;    // of the residual, which keeps its squares in range
  // If the operator may send constants to 0: 1 over the solved cells' weight where it does, and else 0.
  std::optional<algebra::Expression> mean_factor;

  algebra::Expression without_mean(const algebra::Expression& values) const;

  // The direction starts as 0.
  Stages conjugate_gradients() const;
  // The direction starts as the residual. `image` is one more field.
  Stages bicgstab(int image) const;
};

}  // namespace fp64sim
