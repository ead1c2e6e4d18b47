// The derivative of each component's rate of change, by each value of the unknowns that it reads.
#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "engine/transform/integrate/substep.hpp"

namespace fp64sim::integrate {

using Column = std::pair<int, Index3>;  // a component, and the offset at which it is read
using SparseRow = std::map<Column, Expression>;

struct Jacobian {
  std::vector<SparseRow> rows;  // by component

  // It is not if a rate reads an unknown in a way that the rows leave out or only guess at: through a
  // reduction, a wide kernel, `before` or `after`, or from a field to a scalar and back.
  bool is_exact = true;
};

// Throws ConfigError if a row is too long.
Jacobian jacobian_of(const Substep& substep);
std::optional<Jacobian> affordable_jacobian(const Substep& substep);  // none in that case

bool reads_neighbours(const SparseRow& row);
bool is_too_wide_for_jacobian(const Stencil& stencil);

}  // namespace fp64sim::integrate
