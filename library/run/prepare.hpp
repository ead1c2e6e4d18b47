// From a plan to compiled kernels: all that comes before the first allocation.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/exec/executor.hpp"
#include "io/config/config.hpp"
#include "library/hardware/gpu_choice.hpp"

namespace fp64sim {

Plan agreed_plan(const Config& config);  // collective

// What an Executor is made from. It must outlive the Executor.
struct Prepared {
  std::unique_ptr<Backend> backend;
  Placement placement;
  std::vector<std::unique_ptr<Kernel>> kernels;
  int threads;
  std::optional<cuda::Gpu> gpu;
};

// Collective: all ranks get the same backend and depth, or all throw. Refuses a grid that cannot fit in
// memory, unless `planned_ranks` says that it is meant for other ranks than these.
Prepared prepare(const Plan& plan, const RunSettings& settings, std::optional<int> planned_ranks = {});

// Collective. For another plan on the same backend. The kernels must be none, or those of its passes.
void prepare_again(Prepared& prepared, const Plan& plan, const RunSettings& settings);

}  // namespace fp64sim
