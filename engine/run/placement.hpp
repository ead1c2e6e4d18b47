#pragma once

#include <optional>
#include <string>

#include "engine/parallel/decomposition.hpp"
#include "engine/plan/plan.hpp"
#include "engine/run/backend.hpp"

namespace fp64sim {

// How a plan is laid on the ranks. It is the same on all of them, and nothing is allocated to find it.
struct Placement {
  Decomposition decomposition;
  int depth;                 // steps per sweep; 0 is one stage at a time
  std::string depth_reason;  // if the plan or the split holds it down
  Index3 halo;
  double bytes;  // of device memory, on the rank that needs most

  Layout layout(int rank) const {
    return {decomposition.shape(), decomposition.block(rank), halo, decomposition.block(0).extent()};
  }
};

// Local. Without `split`, takes the one with the least halo. Ranks on unlike hardware may find different
// depths: they should then call again with the least as `max_depth`.
Placement place(const Plan& plan, const Backend& backend, int ranks, const std::optional<Index3>& split = {},
                std::optional<int> max_depth = {});

// Whether cells of the grid lie beyond a block along this axis, and not only ghosts.
inline bool is_exchanged(const Plan& plan, const Decomposition& decomposition, int axis) {
  return decomposition.split()[axis] > 1 || plan.periodic[axis];
}

}  // namespace fp64sim
