#include "engine/exec/coarse_grid.hpp"

#include "engine/core/timings.hpp"
#include "engine/exec/grid_runtime.hpp"
#include "engine/exec/placement/coarse_placement.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

Redistribution::BlockOffset place_of(const Decomposition& blocks, int axis, Index cell, Index stride) {
  const Index block = blocks.place_of(axis, cell);
  return {block, (cell - blocks.first_cell(axis, block)) * stride};
}

}  // namespace

CoarseGrid::CoarseGrid(const Plan& plan, const Placement& finer, Exchanger& exchanger,
                       std::span<const std::unique_ptr<Kernel>> kernels)
    : CoarseGrid(plan, finer, place_coarse(plan, finer), exchanger, kernels) {}

CoarseGrid::CoarseGrid(const Plan& plan, const Placement& finer, const Placement& own, Exchanger& exchanger,
                       std::span<const std::unique_ptr<Kernel>> kernels)
    : exchanger_(exchanger),
      down_(finer.decomposition.split(), own.decomposition.split()),
      up_(own.decomposition.split(), finer.decomposition.split()) {
  const Layout layout = own.layout(0);
  const Index3 fine_strides = finer.layout(0).strides();
  Index channel_stride = layout.channel;
  for (const int axis : {kX, kY, kZ}) {
    const Index joined = plan.problem.coarsening[axis];
    const Index fine_cells = finer.decomposition.shape()[axis];
    const auto map = [&](Index cell, Index part) {
      const Index fine_cell = cell * joined + part;
      const auto coarse = place_of(own.decomposition, axis, cell, layout.strides()[axis]);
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
  if (world::rank() >= own.decomposition.ranks()) return;
  block_ = std::make_unique<GridRuntime>(plan, own, exchanger, kernels);
  block_->give_scalars_their_starts();
  if (starts_sequence(own, finer))
    sequence_ = exchanger.backend().accelerator()->compile_sequence(passes_in_sequence(plan));
}

CoarseGrid::~CoarseGrid() = default;

void CoarseGrid::schedule() {
  if (block_) block_->schedule();
}

void CoarseGrid::visit(const CoarseVisit& visit, int slot, Sweep& sweep, Storage& storage) {
  if (block_ && block_->placement.gets_sums) return visit_by_transfers(visit, slot, sweep);
  sweep.run();
  const timings::Claim with_walls_and_halos;
  visit_by_copies(visit, storage.in_slot(slot));
}

// The restriction stands for the routine's first stage, which would add up the cells that arrive.
void CoarseGrid::visit_by_transfers(const CoarseVisit& visit, int slot, Sweep& sweep) {
  const Problem& problem = block_->plan.problem;
  const auto transfer = [&](GridTransfer::Kind kind, const Volume& volume) {
    return GridTransfer{kind, problem.coarsening, volume.cells, block_->storage.layout().strides()};
  };
  const Update& first = std::get<Update>(problem.routines[visit.routine].stages.front());
  Volume& sums = block_->volume(first.assignments.front().field);
  sweep.restrict_from(slot, transfer(GridTransfer::Kind::restriction, sums));
  const timings::Claim with_walls_and_halos;
  sums.forget_surroundings();
  block_->runner.value().run_routine(std::span(block_->plan.routines[visit.routine]).subspan(1));
  if (visit.returned)
    sweep.prolong_to(slot, transfer(GridTransfer::Kind::prolongation, block_->volume(*visit.returned)));
}

void CoarseGrid::visit_by_copies(const CoarseVisit& visit, Volume& fine) {
  const std::array one_channel{StridedRange{}};
  const auto cells = [&](int field) { return block_ ? block_->volume(field).cells : nullptr; };
  down_.run(fine.cells, cells(kArrived), one_channel, exchanger_);
  if (block_) {
    block_->volume(kArrived).forget_surroundings();
    const auto run_routine = [&] { block_->run_to_end(block_->plan.routines[visit.routine]); };
    sequence_ ? exchanger_.backend().accelerator()->run_as_one(*sequence_, run_routine) : run_routine();
  }
  if (!visit.returned) return;
  up_.run(cells(*visit.returned), fine.cells, one_channel, exchanger_);
  fine.forget_surroundings();
}

}  // namespace fp64sim
