#include "engine/exec/placement/step_estimate.hpp"

#include <algorithm>

#include "engine/exec/placement/halo_traffic.hpp"
#include "engine/plan/cost.hpp"
#include "engine/schedule/dry_run.hpp"

namespace fp64sim {
namespace {

double bytes_per_cell(const Plan& plan, const SweepGraph& graph, const Group& group) {
  if (group.fused) return static_cast<double>(group.fused->fusion.bytes_per_cell());
  const Node& node = graph.nodes[group.begin];
  if (node.kind != Node::Kind::pass) return 0;
  double bytes = 0;
  for (const auto& [pass, box] : node.call->parts)
    bytes += share_of(box, plan.problem.grid.shape) * static_cast<double>(bytes_per_cell(plan.passes[pass]));
  if (group.in_parts) return bytes;
  return share_of_grid(plan, *node.call) * static_cast<double>(bytes_per_cell(plan.passes[node.call->pass]));
}

void note_fusion(const FusedNodes& fused, double per_step, StepEstimate& result) {
  result.most_steps_fused = std::max(result.most_steps_fused, fused.fusion.steps());
  result.fusions.try_emplace(fused.fusion, share_of_work(fused.fusion, per_step));
  for (std::size_t i = 0; i < fused.buffers.size(); ++i) {
    if (fused.fusion.arrays[i].is_output) result.slots_written.insert(fused.buffers[i]);
  }
}

}  // namespace

double share_of_work(const Fusion& fusion, double sweeps_per_step) {
  return sweeps_per_step * fusion.steps() / static_cast<double>(product(fusion.plan->problem.coarsening));
}

StepEstimate estimate_step(const Plan& plan, const Placement& placement, Accelerator& costs) {
  const Layout layout = placement.layout(0);
  const Partitioner partitioner{plan, placement, layout, costs};
  StepEstimate result;
  for (const auto& [graph, per_step, for_gradient] : dry_run(plan, placement)) {
    const std::vector<Group> groups = partitioner.partition(graph);
    double launches = 0;
    for (const Group& group : groups) {
      launches += group.launches;
      result.clocks += (per_step + for_gradient) * group.clocks;
      result.bytes_per_cell += per_step * bytes_per_cell(plan, graph, group);
      if (group.fused) note_fusion(*group.fused, per_step + for_gradient, result);
    }
    result.launches += per_step * launches;
    if (placement.decomposition.ranks() > 1)
      result.clocks += (per_step + for_gradient) * kLaunchesPerExchange * costs.launch_clocks();
    if (launches > 1 && graph.nodes.front().kind == Node::Kind::pass && per_step > 0 &&
        result.obstacle.empty())
      result.obstacle = partitioner.obstacle(graph);
  }
  std::erase_if(result.slots_written,
                [&](int buffer) { return buffer >= std::ssize(placement.slots); });  // guests
  // A deeper sweep sends more for each step: further fields, and the halo's edges and corners.
  const HaloTraffic traffic = halo_traffic(plan, placement);
  result.clocks += traffic.sweeps_per_step * costs.link_clocks(traffic.bytes);
  result.reductions = traffic.reductions_per_step;
  return result;
}

}  // namespace fp64sim
