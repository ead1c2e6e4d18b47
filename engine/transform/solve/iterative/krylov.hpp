// One iteration of a Krylov method for A * correction = unit * residual, as stages.
//
// Both start where the preconditioner has just made z of the residual. Their step lengths come from sums in
// the stages themselves, which a GPU keeps to itself. The direction and the image start as 0.
#pragma once

#include <vector>

#include "engine/transform/solve/iterative/preconditioner.hpp"
#include "engine/transform/solve/system.hpp"

namespace fp64sim {

struct Krylov {
  System& system;
  const Preconditioner& preconditioner;
  std::vector<int> z;        // by unknown
  algebra::Expression unit;  // keeps the residual's squares in range
  // By unknown: the scalars that bring their scaled residuals to one unit.
  std::vector<algebra::Expression> row_weights;

  algebra::Expression squares() const;  // z . r, or without symmetry r . r
  // For one unknown, whose z it may overwrite. The mean is the residual's `free_mean`.
  Stages conjugate_gradients(const algebra::Expression& z_dot_residual,
                             const algebra::Expression& mean) const;
  Stages bicgstab() const;

  // Parts of the methods without symmetry. Each vector is a field for each unknown.
  std::vector<int> spare() const;  // the work fields beside z
  void set_to_image(const std::vector<int>& targets, const std::vector<int>& vector, Stages& stages) const;
  algebra::Expression step_along(const std::vector<int>& image) const;  // that makes the residual small
  algebra::Expression shadow_dot(const std::vector<int>& vector, std::size_t shadow = 0) const;
};

}  // namespace fp64sim
