// An approximate inverse of a system: Gaussian elimination on its blocks, with multigrid on each pivot. With
// one unknown, that is one cycle.
//
// Eliminating u from [A C; B D] leaves the Schur complement D - B A^-1 C, in which A^-1 must be made local:
// - If A ties no cells, as for a reaction, A^-1 is a division, and the elimination is exact.
// - Otherwise B and C act through their row sums, and A^-1 is what it is for the longest wave.
// - If C is a gradient and B a divergence, the second unknown is a pressure. It meets the viscosity in short
//   waves, and in long ones Darcy's law, with the permeability A^-1 1. The two inverses add, as in Cahouet
//   and Chabard (1988).
// Each step takes its units and signs from the blocks, so no scaling of an equation or an unknown changes it.
#pragma once

#include <optional>
#include <vector>

#include "engine/transform/solve/iterative/block_inverse.hpp"

namespace fp64sim {

class Preconditioner {
 public:
  struct Pivot {
    std::size_t unknown;
    std::vector<BlockInverse> inverses{};  // they add
    std::vector<LinearOperator> blocks{};  // of its row, by unknown, as the elimination leaves them
    bool is_exact = false;

    // A cycle is some percent off, which would swamp a Schur complement that is a small difference, as after
    // a fast exchange. So later rows also get the cycle's residual, through the local inverse that made
    // theirs.
    struct Rest {
      LinearOperator pivot;
      algebra::Expression response;
      int field;
    };
    std::optional<Rest> rest{};
  };

  // Fills in what the system's unknowns learn from it. Adds to `stages` what each solve must do before the
  // set-up. Throws ConfigError.
  Preconditioner(System& system, Stages& stages);

  // Leaves each direction at 1 in the cells that are solved for.
  const Stages& set_up() const { return set_up_; }
  // Both are by unknown. The result lies in work fields, the same ones each time.
  std::vector<int> add_cycle(const std::vector<int>& right_sides, Stages& stages) const;

  int grids() const;
  double coarse_values() const;

 private:
  std::vector<Pivot> pivots_;  // in the order of elimination
  Stages set_up_;
  int rest_ = 0;  // a field, for a right side less what the earlier pivots have met
};

}  // namespace fp64sim
