#pragma once

#include <optional>
#include <string>

#include "engine/backend/backend.hpp"
#include "engine/parallel/decomposition.hpp"
#include "engine/schedule/rules.hpp"

namespace fp64sim {

// How a plan is laid on the ranks. Nothing is allocated to find it. Ranks differ at most in their backup and
// spare slots.
struct Placement : SweepRules {
  explicit Placement(const Decomposition& blocks) : decomposition(blocks) {}

  Decomposition decomposition;
  StorageOrder order = kArrayOrder;
  std::string depth_reason;      // if the plan or the split holds it down
  bool has_backup = false;       // engine/exec/backup.hpp
  bool takes_transfers = false;  // as the backend does
  double bytes = 0;              // of device memory, on the rank that needs most

  Layout layout(int rank) const {
    Layout layout(decomposition.shape(), decomposition.block(rank), halo, decomposition.block(0).extent(),
                  order);
    layout.wraps_rows = wrapped[order.back()] && !fuses;
    return layout;
  }
};

// Local. Without `split`, takes the one with the least halo. Ranks on unlike hardware may find different
// depths: they should then call again with the least as `depth`.
Placement place(const Plan& plan, Backend& backend, int ranks, const std::optional<Index3>& split = {},
                std::optional<int> depth = {});

}  // namespace fp64sim
