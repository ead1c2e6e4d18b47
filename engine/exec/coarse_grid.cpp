#include "engine/exec/coarse_grid.hpp"

#include "engine/exec/action_runner.hpp"
#include "engine/parallel/communicator.hpp"

namespace fp64sim {
namespace {

Redistribution::BlockOffset place_of(const Decomposition& blocks, int axis, Index cell, Index stride) {
  const Index block = blocks.place_of(axis, cell);
  return {block, (cell - blocks.first_cell(axis, block)) * stride};
}

}  // namespace

struct CoarseGrid::Block {
  Block(const Plan& plan, const Placement& placement, Backend& backend,
        std::span<const std::unique_ptr<Kernel>> kernels)
      : storage(plan, placement.layout(world::rank()), backend),
        scalars(plan, storage, backend),
        sweep({plan, placement, storage.layout(), kernels}, placement.decomposition, storage, backend, {}),
        coarser(make_coarse_grids(plan, placement, backend, kernels)),
        runner(plan, storage, backend, scalars, sweep, coarser) {
    for (int number = HostCode::kFirstScalar; const Scalar& scalar : plan.problem.scalars)
      scalars.set(number++, scalar.start);
  }

  Storage storage;
  Scalars scalars;
  Sweep sweep;
  CoarseGrids coarser;
  ActionRunner runner;
};

CoarseGrid::CoarseGrid(const Plan& plan, const Placement& finer, Backend& backend,
                       std::span<const std::unique_ptr<Kernel>> kernels)
    : plan_(plan),
      placement_(place_coarse(plan, finer)),
      buffers_(backend),
      down_(finer.decomposition.split(), placement_.decomposition.split()),
      up_(placement_.decomposition.split(), finer.decomposition.split()) {
  const Layout layout = placement_.layout(0);
  const Index3 fine_strides = finer.layout(0).strides();
  Index channel_stride = layout.channel;
  for (const int axis : {kX, kY, kZ}) {
    const Index joined = plan.problem.coarsening[axis];
    const Index fine_cells = finer.decomposition.shape()[axis];
    const auto map = [&](Index cell, Index part) {
      const Index fine_cell = cell * joined + part;
      const auto coarse = place_of(placement_.decomposition, axis, cell, layout.strides()[axis]);
      const Redistribution::BlockOffset channel{coarse.block, coarse.offset + part * channel_stride};
      if (fine_cell >= fine_cells) return down_.map(axis, std::nullopt, channel);
      const auto fine = place_of(finer.decomposition, axis, fine_cell, fine_strides[axis]);
      down_.map(axis, fine, channel);
      up_.map(axis, coarse, fine);
    };
    // In this order, each part is one evenly spaced run, and all are equally long.
    const Index whole = fine_cells / joined;
    for (Index part = 0; part < joined; ++part) {
      for (Index cell = 0; cell < whole; ++cell) map(cell, part);
    }
    for (Index part = 0; part < joined && whole * joined < fine_cells; ++part) map(whole, part);
    channel_stride *= joined;
  }
  if (world::rank() < placement_.decomposition.ranks())
    block_ = std::make_unique<Block>(plan, placement_, backend, kernels);
}

CoarseGrid::~CoarseGrid() = default;

void CoarseGrid::visit(const CoarseVisit& visit, Volume& fine) {
  const std::array one_channel{StridedRange{}};
  const auto volume = [&](int field) -> Volume& {
    return block_->storage.in_slot(plan_.fields[field].levels.front());
  };
  down_.run(fine.cells, block_ ? volume(0).cells : nullptr, one_channel, buffers_);
  if (block_) {
    volume(0).forget_surroundings();
    block_->runner.run(plan_.routines[visit.routine], nullptr);
    block_->sweep.run();
  }
  if (!visit.returned) return;
  up_.run(block_ ? volume(*visit.returned).cells : nullptr, fine.cells, one_channel, buffers_);
  fine.forget_surroundings();
}

CoarseGrids make_coarse_grids(const Plan& plan, const Placement& placement, Backend& backend,
                              std::span<const std::unique_ptr<Kernel>> kernels) {
  CoarseGrids grids;
  for (const Plan& coarse : plan.coarse)
    grids.push_back(std::make_unique<CoarseGrid>(coarse, placement, backend, kernels));
  return grids;
}

}  // namespace fp64sim
