// Where a multigrid's coarse grids run, and the kernels that they need there.
//
// On a device a launch takes as long as a pass over 10^5 cells, so a cycle has to do with few:
//
//   a large grid    is split, with a halo so deep that one exchange serves each smoothing, and is fused
//   a medium one    lies on the first rank, and is fused
//   a small one     and all below it run there as one launch
#pragma once

#include <vector>

#include "engine/backend/accelerator.hpp"
#include "engine/exec/placement/placement.hpp"

namespace fp64sim {

inline constexpr int kArrived = 0;  // the field of a coarse grid that takes the fine cells

// It may have blocks on only the first few ranks. All ranks find the same.
Placement place_coarse(const Plan& plan, const Placement& finer);

// Whether this is the largest of a device's small grids.
inline bool starts_sequence(const Placement& coarse, const Placement& finer) {
  return finer.fuses && !coarse.fuses;
}

// Those of all its routines, and of the grids below it.
std::vector<Pass> passes_in_sequence(const Plan& coarse);

// The fusions and the sequences of a grid that fuses, and of those below it.
KernelNeeds kernel_needs(const Plan& plan, const Placement& placement, Accelerator& costs);

}  // namespace fp64sim
