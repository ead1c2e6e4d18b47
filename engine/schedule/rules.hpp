// What shapes the sweeps of a run. It follows from the plan, the split and the backend.
#pragma once

#include <array>
#include <vector>

#include "engine/plan/plan.hpp"

namespace fp64sim {

struct SweepRules {
  int depth = 0;  // steps per sweep; 0 is one stage at a time
  Index3 halo{};
  // Along these axes the cells beyond a block come from a halo exchange.
  std::array<bool, 3> exchanged{};
  // These are periodic, not split, and left out of the exchange: kernels read round the grid themselves.
  std::array<bool, 3> wrapped{};
  bool fuses = false;  // the backend can run several nodes as one kernel
  // Of a coarse grid: a transfer stands for each routine's first stage, so no fine cells arrive.
  bool gets_sums = false;
  std::vector<Slot> slots;  // the plan's, then spares for fused kernels to write to

  Index3 exchanged_part(Index3 width) const {
    for (int axis = 0; axis < 3; ++axis) {
      if (!exchanged[axis]) width[axis] = 0;
    }
    return width;
  }
};

}  // namespace fp64sim
