// A V-cycle of geometric multigrid, as stages: an approximate inverse of an operator, for a Krylov method.
//
// Each grid smooths by Jacobi sweeps with Chebyshev's weights, which read only old values, so they suit any
// stencil and any split. Its residual is summed over the cells that the next grid joins, and that grid's
// answer is added to each of them. The grids follow from the global shape and the config alone.
#pragma once

#include <vector>

#include "engine/transform/solve/iterative/coarsening.hpp"

namespace fp64sim {

// An operator on one of the grids, as the cycle uses it.
struct GridOperator {
  std::function<algebra::Expression(int field)> applied_to;
  algebra::Expression inverse_diagonal;  // 0 in the cells that are not solved for
  algebra::Expression scale;             // that makes its residuals those of `network`
  Network network;
  std::array<int, 2> work;  // fields with the boundary rules that it needs
};

class Multigrid {
 public:
  // Of the equation's own operator.
  struct Traits {
    bool is_symmetric;
    bool is_uniform;
  };

  // Adds the coarse grids to the problem.
  Multigrid(Problem& problem, GridOperator finest, const std::array<GridAxis, 3>& axes,
            const Real3& strengths, const Traits& traits);

  const Stages& set_up() const { return set_up_; }  // of the coarse grids' operators, in the work fields
  // Leaves the approximate solution in the work field that it returns.
  int add_cycle(const algebra::Expression& right_side, Stages& stages) const;

  int grids() const { return grids_; }
  double coarse_values() const { return coarse_values_; }  // that the coarse grids hold

 private:
  void add_coarse_grid(const Index3& coarsening, Real3 strengths);
  algebra::Expression share_of(int face);
  algebra::Expression parameter(double value) const;

  Problem& problem_;
  GridOperator fine_;
  std::array<GridAxis, 3> axes_;
  Traits traits_;
  Stages set_up_;
  std::optional<int> coarse_;  // among the problem's
  int coarse_result_ = 0;
  int grids_ = 1;
  double coarse_values_ = 0;
};

}  // namespace fp64sim
