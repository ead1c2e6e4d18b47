// What runs a plan on this rank's block of one grid: the config's own, or one of a multigrid's coarse grids.
// They differ only in their plans and placements.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "engine/exec/action_runner.hpp"
#include "engine/exec/points/points.hpp"
#include "engine/exec/points/sources.hpp"

namespace fp64sim {

// It is made in two steps, both local, so that ranks which share a device can all get what they need before
// any takes what it merely wants. Each step takes in the grids below.
struct GridRuntime {
  // Allocates the plan's buffers. `compiled` has a kernel for each of the finest plan's passes.
  GridRuntime(const Plan& whole, Placement placed, Exchanger& to_ranks,
              std::span<const std::unique_ptr<Kernel>> compiled);
  GridRuntime(const GridRuntime&) = delete;  // the parts refer to each other
  GridRuntime& operator=(const GridRuntime&) = delete;

  // Allocates the spare buffers that there is room for, chooses the fused kernels that those allow, and makes
  // `sweep` and `runner`.
  void schedule();

  Volume& volume(int field, int level = 0) { return storage.in_slot(plan.fields[field].levels[level]); }
  void give_scalars_their_starts();
  void run_to_end(const Actions& actions, LoopWatch* watch = nullptr);  // leaves nothing in the sweep

  const Plan& plan;
  Placement placement;
  Exchanger& exchanger;
  Backend& backend;
  Storage storage;
  SweepContext context;
  Sources sources;
  Probes probes;
  Probes probes_of_cotangents;
  Scalars scalars;
  CoarseGrids coarse;
  std::optional<Sweep> sweep;
  std::optional<Tape> tape;
  std::optional<ActionRunner> runner;
  std::function<void(const Start&)> after_start;  // local, and may be null
};

// For memory that a run can do without, so that another process having taken it is no error.
template <class Allocate>
void if_there_is_room(const Allocate& allocate) {
  try {
    allocate();
  } catch (const MachineError&) {
    return;
  }
}

}  // namespace fp64sim
