#pragma once

#include "engine/plan/plan.hpp"

namespace fp64sim {

// What one step asks of each cell. A loop's body counts once, and a box by its share of the grid.
struct StepCost {
  Index stages = 0;
  Index3 reach{};       // summed over the stages; with coarse grids, over those that can share a sweep
  Index3 bulk_reach{};  // the same without stages whose parts write few cells, and so fill little of a cache
  Index flops = 0;      // an FMA is two, any other operation one
  Index sweep_flops = 0;  // with coarse grids, the most of any stages that can share a sweep; else `flops`
  Index bytes = 0;     // 8 for each channel of each buffer that a pass reads, and 8 for each that it writes
  Index channels = 0;  // of the buffers that it touches; of a call's parts, by their share
  const Pass* only_pass = nullptr;  // if no other runs on the whole grid
  bool has_reductions = false;
  bool has_loops = false;
  bool has_fixed_loops = false;  // with no `until`, so that their passes can share a sweep
};

// A coarse grid's last routine, which stands for its step in estimates. The others only set it up.
const Actions& cycle_of(const Plan& coarse);

StepCost step_cost(const Plan& plan);  // without the tape
StepCost step_back_cost(const Plan& plan);
Index bytes_per_cell(const Pass& pass);
double share_of(const Box& box, const Index3& shape);
double share_of_grid(const Plan& plan, const Call& call);  // that it runs on

}  // namespace fp64sim
