// One iteration of a Krylov method for A * correction = unit * residual, as stages.
//
// Both start where multigrid has just made z of the residual. Their step lengths come from sums in the stages
// themselves, which a GPU keeps to itself. The direction and the image start as 0.
#pragma once

#include "engine/transform/solve/multigrid.hpp"
#include "engine/transform/solve/system.hpp"

namespace fp64sim {

struct Krylov {
  const System& system;
  const Multigrid& multigrid;
  int z;
  algebra::Expression unit;  // keeps the residual's squares in range

  Stages conjugate_gradients(const algebra::Expression& z_dot_residual) const;
  Stages bicgstab() const;
};

}  // namespace fp64sim
