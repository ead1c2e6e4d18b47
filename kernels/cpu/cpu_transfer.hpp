// Multigrid's transfers, a tile at a time. The residual is then summed while it is in the cache, and the
// coarse grid's answer is there when the smoother wants it.
#pragma once

#include "engine/backend/backend.hpp"

namespace fp64sim {

// How it uses the fine buffer, in storage order.
Footprint footprint_of(const GridTransfer& transfer, const StorageOrder& order);

// For the fine cells of `part`, in storage order. A sum is taken by the part that has its last cell.
void run_transfer(const GridTransfer& transfer, const Layout& layout, const Box& part);

}  // namespace fp64sim
