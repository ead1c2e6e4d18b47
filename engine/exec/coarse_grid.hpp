// One of a multigrid's coarse grids: the way down to it and back, and this rank's block of it, if any.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/exec/exchange/redistribution.hpp"
#include "engine/exec/placement/placement.hpp"
#include "engine/exec/storage.hpp"

namespace fp64sim {

struct GridRuntime;
struct SequenceKernel;
class CoarseGrid;
class Sweep;
using CoarseGrids = std::vector<std::unique_ptr<CoarseGrid>>;

class CoarseGrid {
 public:
  // Local. Allocates the buffers of this grid and of those below it. `kernels` are the finest plan's.
  CoarseGrid(const Plan& plan, const Placement& finer, Exchanger& exchanger,
             std::span<const std::unique_ptr<Kernel>> kernels);
  ~CoarseGrid();
  void schedule();  // see GridRuntime

  // By all ranks that have a block of the finer grid, which the other arguments belong to. It runs their
  // sweep first, and may leave the way back in it.
  void visit(const CoarseVisit& visit, int slot, Sweep& sweep, Storage& storage);

 private:
  CoarseGrid(const Plan& plan, const Placement& finer, const Placement& own, Exchanger& exchanger,
             std::span<const std::unique_ptr<Kernel>> kernels);

  void visit_by_transfers(const CoarseVisit& visit, int slot, Sweep& sweep);
  void visit_by_copies(const CoarseVisit& visit, Volume& fine);

  Exchanger& exchanger_;
  Redistribution down_;
  Redistribution up_;
  std::unique_ptr<GridRuntime> block_;
  std::unique_ptr<SequenceKernel> sequence_;  // if this grid and those below it run as one launch
};

}  // namespace fp64sim
