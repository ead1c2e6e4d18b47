#include "engine/schedule/fusion.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>

namespace fp64sim {
namespace {

// A kernel makes each ghost from one cell of the grid, in one go.
std::optional<Obstacle> obstacle_to_ghosts(const Fusion& fusion) {
  const Plan& plan = *fusion.plan;
  if (!plan.fields_agree_on_periodic) return "some fields are periodic where others have walls";
  for (const Node& node : fusion.nodes) {
    if (node.kind == Node::Kind::pass && !plan.passes[node.call->pass].convolutions.empty())
      return "a kernel of over 64 taps, or one that mixes channels, runs by itself";
  }
  for (const Fusion::Array& array : fusion.arrays) {
    if (!array.field && !array.is_hoisted && (array.is_input || array.is_output))
      return "an FFT, or a part of a stage, leaves its result in an intermediate";
    if (array.field && plan.problem.fields[*array.field].has_given_ghosts) return "the ghosts are given";
  }
  const std::vector<Fusion::Overhang> overhangs = fusion.overhangs();
  for (std::size_t number = 0; number < fusion.nodes.size(); ++number) {
    const Node& node = fusion.nodes[number];
    const Index3 overhang = max_each(overhangs[number].below, overhangs[number].above);
    for (std::size_t i = 0; i < node.reads.size(); ++i) {
      if (node.reads[i] == Node::kUnused) continue;
      const std::optional<int> field = fusion.arrays[node.reads[i]].field;
      const Index3 reach = overhang + footprint_of(plan, node, i).reach;
      for (int axis = 0; axis < 3 && field; ++axis) {
        if (plan.fields[*field].has_wall_pass(axis) && reach[axis] >= plan.problem.grid.shape[axis])
          return "a stencil reaches from one wall to the other";
      }
    }
  }
  return std::nullopt;
}

FusedNodes renumbered(const Plan& plan, const SweepRules& rules, const SweepGraph& graph, int begin,
                      int end) {
  FusedNodes fused;
  Fusion& fusion = fused.fusion;
  fusion.plan = &plan;
  std::map<int, int> arrays;
  const auto rename = [&](int& version) {
    if (version == Node::kUnused) return;
    const auto [entry, is_new] = arrays.try_emplace(version, static_cast<int>(arrays.size()));
    if (is_new) {
      const auto [buffer, producer, released] = graph.versions[version];
      const Slot& slot = rules.slots[graph.slot_of(buffer)];
      fusion.arrays.push_back({slot.field, slot.channels, producer < begin,
                               producer >= begin && released > end, slot.hoisted.has_value()});
      fused.versions.push_back(version);
      fused.buffers.push_back(buffer);
    }
    version = entry->second;
  };
  fusion.nodes.assign(graph.nodes.begin() + begin, graph.nodes.begin() + end);
  for (Node& node : fusion.nodes) {
    node.step -= graph.nodes[begin].step;
    std::ranges::for_each(node.reads, rename);
    std::ranges::for_each(node.writes, rename);
  }
  return fused;
}

// The arrays of which a tile needs more than its own cells.
std::vector<bool> find_shared_between_tiles(const Fusion& fusion) {
  std::vector<bool> is_shared(fusion.arrays.size());
  for (auto node = fusion.nodes.rbegin(); node != fusion.nodes.rend(); ++node) {
    const bool has_rim = std::ranges::any_of(
        node->writes, [&](int array) { return array != Node::kUnused && is_shared[array]; });
    for (std::size_t i = 0; i < node->reads.size(); ++i) {
      if (node->reads[i] != Node::kUnused &&
          (has_rim || footprint_of(*fusion.plan, *node, i).reach != Index3{}))
        is_shared[node->reads[i]] = true;
    }
  }
  return is_shared;
}

// False if an output that cannot stay in its own buffer finds no other.
bool find_buffers_to_write(const SweepRules& rules, const SweepGraph& graph, int end, FusedNodes& fused) {
  const std::vector<Fusion::Array>& arrays = fused.fusion.arrays;
  const std::vector<bool> is_shared = find_shared_between_tiles(fused.fusion);
  std::set<int> taken;
  std::set<int> read_by_other_tiles;
  for (const SweepGraph::Version& version : graph.versions) {
    if (version.producer < end && version.released > end) taken.insert(version.buffer);
  }
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].is_input) taken.insert(fused.buffers[i]);
    if (arrays[i].is_input && is_shared[i]) read_by_other_tiles.insert(fused.buffers[i]);
  }
  for (std::size_t i = 0; i < arrays.size(); ++i) {
    if (!arrays[i].is_output || !read_by_other_tiles.contains(fused.buffers[i])) continue;
    int free = 0;
    while (free < std::ssize(rules.slots) &&
           (rules.slots[free].field != arrays[i].field || taken.contains(free)))
      ++free;
    if (free == std::ssize(rules.slots)) return false;
    taken.insert(fused.buffers[i] = free);
  }
  return true;
}

}  // namespace

int Fusion::steps() const {
  std::map<const Call*, int> counts;
  int most = 0;
  for (const Node& node : nodes) {
    if (node.kind == Node::Kind::pass) most = std::max(most, ++counts[node.call]);
  }
  return most;
}

Index Fusion::bytes_per_cell() const {
  Index channels = 0;
  for (const Array& array : arrays) channels += array.is_input || array.is_output ? array.channels : 0;
  return 8 * channels;
}

Index3 Fusion::reach() const {
  Index3 farthest{};
  for (const Node& node : nodes) {
    for (std::size_t i = 0; i < node.reads.size(); ++i)
      farthest = max_each(farthest, footprint_of(*plan, node, i).reach);
  }
  return farthest;
}

bool Fusion::writes_intermediate(const Node& node) const {
  return std::ranges::any_of(node.writes,
                             [&](int array) { return array != Node::kUnused && !arrays[array].field; });
}

std::vector<Fusion::Overhang> Fusion::overhangs() const {
  std::vector<Overhang> by_node(nodes.size());
  if (std::ranges::all_of(arrays, [](const Array& array) { return array.field || array.is_hoisted; }))
    return by_node;
  std::vector<Overhang> by_array(arrays.size());
  const auto widen = [](Overhang& overhang, const Overhang& by, const Index3& offset) {
    overhang = {max_each(overhang.below, by.below - offset), max_each(overhang.above, by.above + offset)};
  };
  for (std::size_t number = nodes.size(); number-- > 0;) {
    const Node& node = nodes[number];
    if (node.kind != Node::Kind::pass) continue;
    for (const int array : node.writes) {
      if (array != Node::kUnused && !arrays[array].field) widen(by_node[number], by_array[array], {});
    }
    for (const Instruction& each : plan->passes[node.call->pass].code) {
      if (each.kind == Instruction::Kind::load)
        widen(by_array[node.reads[each.access.buffer]], by_node[number], each.access.offset);
    }
  }
  return by_node;
}

UniformList::UniformList(const Fusion& fusion) {
  for (int number = 0; number < std::ssize(fusion.nodes); ++number) {
    const Node& node = fusion.nodes[number];
    if (node.kind != Node::Kind::pass) continue;
    add(*node.call, node.step, number);
    for (const int array : node.reads) {
      if (array == Node::kUnused || !fusion.fills_ghosts || !fusion.arrays[array].field) continue;
      for (const auto& sides : fusion.plan->fields[fusion.arrays[array].field.value()].walls) {
        for (const std::optional<Call>& wall : sides) {
          if (wall) add(*wall, node.step, number);
        }
      }
    }
  }
}

const UniformList::Segment* UniformList::find(const Call& call, std::optional<int> step) const {
  const auto found =
      std::ranges::find_if(runs_, [&](const Segment& run) { return run.call == &call && run.step == step; });
  return found == runs_.end() ? nullptr : &*found;
}

void UniformList::add(const Call& call, int step, int node) {
  const auto add_run = [&](std::optional<int> of_step, std::size_t count) {
    if (count == 0 || find(call, of_step) != nullptr) return;
    runs_.push_back({&call, of_step, node, size_});
    size_ += static_cast<int>(count);
  };
  add_run(step, call.uniforms.changing.results.size());
  add_run(std::nullopt, call.uniforms.fixed.size());
}

int UniformList::place_of(const Call& call, int step, int uniform) const {
  const auto changing = static_cast<int>(call.uniforms.changing.results.size());
  return uniform < changing ? find(call, step)->first + uniform
                            : find(call, std::nullopt)->first + uniform - changing;
}

void add_spares(const Plan& plan, SweepRules& rules) {
  for (int field = 0; field < std::ssize(plan.fields); ++field) {
    rules.slots.insert(rules.slots.end(), plan.fields[field].levels.size() + 1,
                       {plan.problem.fields[field].channels, field, true});
  }
}

std::variant<FusedNodes, Obstacle> fuse(const Plan& plan, const SweepRules& rules, const SweepGraph& graph,
                                        int begin, int end, bool fills_ghosts) {
  if (graph.nodes[begin].kind != Node::Kind::pass) return "it begins with sources or probes";
  if (!fills_ghosts && end - begin > 1) return "ghosts in memory serve one pass";
  for (const Node& node : std::span(graph.nodes).subspan(begin, end - begin)) {
    if (node.kind == Node::Kind::pass && node.call->box) return "an update of a box runs by itself";
  }
  FusedNodes fused = renumbered(plan, rules, graph, begin, end);
  fused.fusion.fills_ghosts = fills_ghosts;
  if (fills_ghosts) {
    if (const auto obstacle = obstacle_to_ghosts(fused.fusion)) return *obstacle;
    fused.fusion.wrapped = rules.wrapped;
  }
  if (!find_buffers_to_write(rules, graph, end, fused)) return kNoSpares;
  return fused;
}

}  // namespace fp64sim
