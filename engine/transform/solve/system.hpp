// One `solve` as its parts see it: the equation A u = b, and the hidden fields and scalars that serve it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "engine/transform/solve/linear_operator.hpp"

namespace fp64sim {

struct System {
  Problem& problem;
  const Equation& equation;
  algebra::Expression imbalance;  // b - A u, as it is written
  LinearOperator linear;
  bool is_symmetric = false;

  // Fields. The correction's walls have the unknown's values, less `level`. The others' have 0 for them.
  int correction = 0;
  int residual = 0;
  int direction = 0;
  int image = 0;  // only if the operator is not symmetric
  std::array<int, 2> work{};

  algebra::Expression solved = 1;     // 1 in the cells that are solved for, and 0 elsewhere
  algebra::Expression weight = 1;     // of each cell in an inner product
  algebra::Expression row_scale = 1;  // makes the rows of an operator that is not symmetric alike in size

  // Scalars.
  std::optional<algebra::Expression> level{};  // near the unknown's values, if its walls have any
  // If the operator may send constants to 0: 1 over the solved cells' weight where it does, and else 0.
  std::optional<algebra::Expression> mean_factor{};
  algebra::Expression plain_mean_factor = 0;  // the same without weights
  algebra::Expression contrast = 1;           // of the strongest tie to the weakest that the answer hangs on
  // Whether it may have a mode that hardly shows in the residual, and that multigrid knows nothing of.
  algebra::Expression may_hide_mode = 0;

  int unknown() const { return equation.parts.front().unknown; }
  const std::string& name() const { return problem.fields[unknown()].name; }
  algebra::Expression without_mean(const algebra::Expression& values) const;
  Stage requirement(const algebra::Expression& holds, const algebra::Expression& shown,
                    std::string_view cause, std::string hint) const;
};

}  // namespace fp64sim
