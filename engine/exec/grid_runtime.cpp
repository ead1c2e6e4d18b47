#include "engine/exec/grid_runtime.hpp"

#include <utility>

#include "engine/exec/sweep/tuning.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {

GridRuntime::GridRuntime(const Plan& whole, Placement placed, Exchanger& to_ranks,
                         std::span<const std::unique_ptr<Kernel>> compiled)
    : plan(whole),
      placement(std::move(placed)),
      exchanger(to_ranks),
      backend(exchanger.backend()),
      storage(plan, std::span(placement.slots).first(plan.slots.size()), placement.layout(world::rank()),
              backend),
      context{plan, placement, storage.layout(), compiled},
      sources(plan, placement, storage),
      probes(plan, placement.decomposition, storage, backend, Probes::Of::fields),
      probes_of_cotangents(plan, placement.decomposition, storage, backend, Probes::Of::cotangents),
      scalars(plan, storage, backend) {
  for (const Plan& below : plan.coarse)
    coarse.push_back(std::make_unique<CoarseGrid>(below, placement, exchanger, compiled));
}

void GridRuntime::schedule() {
  for (const std::unique_ptr<CoarseGrid>& below : coarse) below->schedule();
  if_there_is_room([&] {
    for (const Slot& slot : std::span(placement.slots).subspan(plan.slots.size())) storage.add_slot(slot);
  });
  placement.slots.resize(storage.slots().size());
  sweep.emplace(context, placement.decomposition, storage, exchanger,
                choose_fused_kernels(context, storage, backend, sources, probes, probes_of_cotangents));
  tape.emplace(plan, storage, backend, *sweep, scalars);
  runner.emplace(plan, storage, backend, scalars, *sweep, *tape, coarse);
}

void GridRuntime::give_scalars_their_starts() {
  for (int number = HostCode::kFirstScalar; const Scalar& scalar : plan.problem.scalars)
    scalars.set(number++, scalar.start);
}

void GridRuntime::run_to_end(const Actions& actions, LoopWatch* watch) {
  runner.value().run(actions, watch);
  sweep.value().run();
}

}  // namespace fp64sim
