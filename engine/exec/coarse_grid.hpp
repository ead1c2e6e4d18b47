// One of a multigrid's coarse grids on this rank. It runs its own plan, through the same sweeps as the fine
// one.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/exec/placement/placement.hpp"
#include "engine/exec/redistribution.hpp"
#include "engine/exec/sweep/sweep.hpp"

namespace fp64sim {

class CoarseGrid;
using CoarseGrids = std::vector<std::unique_ptr<CoarseGrid>>;

class CoarseGrid {
 public:
  // Local. Allocates the buffers of this grid and of those below it. `kernels` are the finest plan's.
  CoarseGrid(const Plan& plan, const Placement& finer, Backend& backend,
             std::span<const std::unique_ptr<Kernel>> kernels);
  ~CoarseGrid();

  // By all ranks that have a block of the finer grid, which `fine` belongs to.
  void visit(const CoarseVisit& visit, Volume& fine);

 private:
  struct Block;

  const Plan& plan_;
  Placement placement_;
  ExchangeBuffers buffers_;
  Redistribution down_;
  Redistribution up_;
  std::unique_ptr<Block> block_;  // if this rank has one
};

CoarseGrids make_coarse_grids(const Plan& plan, const Placement& placement, Backend& backend,
                              std::span<const std::unique_ptr<Kernel>> kernels);

}  // namespace fp64sim
