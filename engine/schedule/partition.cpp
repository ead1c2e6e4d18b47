#include "engine/schedule/partition.hpp"

#include <algorithm>

#include "engine/plan/boxes/parts.hpp"
#include "engine/plan/cost.hpp"

namespace fp64sim {
namespace {

constexpr int kMostNodes = 64;  // in a fusion, which bounds the search

// What runs before a pass that finds its ghosts in memory.
double ghost_launches(const Partitioner& sweep, const SweepGraph& graph, const Node& node) {
  double walls = 0;
  bool wraps = false;
  for (std::size_t i = 0; i < node.reads.size(); ++i) {
    if (node.reads[i] == Node::kUnused) continue;
    const std::optional<int> field =
        sweep.rules.slots[graph.slot_of(graph.versions[node.reads[i]].buffer)].field;
    const Index3 reach = footprint_of(sweep.plan, node, i).reach;
    for (int axis = 0; axis < 3 && field; ++axis) {
      if (reach[axis] == 0) continue;
      wraps |= sweep.rules.wrapped[axis];
      for (const std::optional<Call>& wall : sweep.plan.fields[*field].walls[axis]) walls += wall ? 1 : 0;
    }
  }
  return walls + (wraps ? 1 : 0);
}

// Each of them is a launch, and memory comes in lines however short a row is.
void take_parts_if_quicker(const Partitioner& sweep, const Call& call, Group& group) {
  double clocks = 0, launches = 0;
  for (const auto& [pass, box] : call.parts) {
    Layout part = sweep.layout;
    part.block = intersect(box, sweep.layout.block);
    if (part.block.empty()) continue;
    part.block.hi[kX] = part.block.lo[kX] + round_up(part.block.extent()[kX], Layout::kAlignment);
    clocks += sweep.costs.plain_clocks(sweep.plan.passes[pass], part);
    ++launches;
  }
  if (clocks + (launches - 1) * sweep.costs.launch_clocks() >= group.clocks && !forced_boxes()) return;
  group.in_parts = true;
  group.clocks = clocks;
  group.launches += launches - 1;
}

Group unfused(const Partitioner& sweep, const SweepGraph& graph, int number) {
  const Node& node = graph.nodes[number];
  Group group{number, number + 1, std::nullopt};
  if (node.kind == Node::Kind::pass) {
    group.launches = 1 + ghost_launches(sweep, graph, node);
    group.clocks = share_of_grid(sweep.plan, *node.call) *
                   sweep.costs.plain_clocks(sweep.plan.passes[node.call->pass], sweep.layout);
    if (!node.call->parts.empty()) take_parts_if_quicker(sweep, *node.call, group);
  } else if (node.kind == Node::Kind::sources) {
    group.launches = static_cast<double>(sweep.plan.fields[node.field].injections.size());
  } else if (sweep.plan.fields[node.field].is_cotangent) {
    group.launches = static_cast<double>(sweep.plan.fields[node.field].samplings.size());
  } else {
    for (const Sampling& each : sweep.plan.fields[node.field].samplings)
      group.launches += 1 / static_cast<double>(sweep.plan.recording.probes[each.probe].every.steps);
  }
  group.clocks += group.launches * sweep.costs.launch_clocks();
  return group;
}

// The groups that can start at this node.
std::vector<Group> groups_from(const Partitioner& sweep, const SweepGraph& graph, int begin) {
  std::vector<Group> groups{unfused(sweep, graph, begin)};
  // False once the backend's kernels are full.
  const auto offer = [&](int end, bool fills_ghosts) {
    auto result = fuse(sweep.plan, sweep.rules, graph, begin, end, fills_ghosts);
    auto* fused = std::get_if<FusedNodes>(&result);
    if (fused == nullptr || (sweep.is_allowed && !sweep.is_allowed(fused->fusion))) return true;
    const std::optional<double> clocks = sweep.costs.fused_clocks(fused->fusion, sweep.layout);
    if (!clocks) return false;
    const double launches = fills_ghosts ? 1 : groups.front().launches;
    groups.push_back(
        {begin, end, std::move(*fused), *clocks + launches * sweep.costs.launch_clocks(), launches});
    return true;
  };
  const int last_end = std::min(static_cast<int>(graph.nodes.size()), begin + kMostNodes);
  for (int end = begin + 1; end <= last_end; ++end) {
    if (!offer(end, true)) break;
  }
  offer(begin + 1, false);
  return groups;
}

}  // namespace

// A shortest path: `best[i]` starts the quickest way through the nodes from i on.
std::vector<Group> Partitioner::partition(const SweepGraph& graph) const {
  const auto count = static_cast<int>(graph.nodes.size());
  std::vector<Group> best(count);
  std::vector<double> clocks_from(count + 1);
  for (int begin = count - 1; begin >= 0; --begin) {
    std::vector<Group> groups = groups_from(*this, graph, begin);
    const auto total = [&](const Group& group) { return group.clocks + clocks_from[group.end]; };
    best[begin] = std::move(*std::ranges::min_element(groups, {}, total));
    clocks_from[begin] = total(best[begin]);
  }
  std::vector<Group> groups;
  for (int begin = 0; begin < count; begin = groups.back().end) groups.push_back(std::move(best[begin]));
  return groups;
}

// A run keeps only the spares that its kernels write to. So their lack is the reason only if, given them, the
// sweep would be one kernel.
Obstacle Partitioner::obstacle(const SweepGraph& graph) const {
  const auto count = static_cast<int>(graph.nodes.size());
  SweepRules roomy = rules;
  add_spares(plan, roomy);
  const auto result = fuse(plan, roomy, graph, 0, count, true);
  if (const auto* found = std::get_if<Obstacle>(&result)) return *found;
  if (count > kMostNodes || !costs.fused_clocks(std::get<FusedNodes>(result).fusion, layout))
    return "one kernel cannot hold so much";
  const bool lacks_spares = std::holds_alternative<Obstacle>(fuse(plan, rules, graph, 0, count, true));
  if (lacks_spares && Partitioner{plan, roomy, layout, costs}.partition(graph).size() == 1) return kNoSpares;
  return "one kernel is estimated to be slower";
}

}  // namespace fp64sim
