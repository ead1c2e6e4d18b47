#include "engine/schedule/graph.hpp"

namespace fp64sim {

int SweepGraph::slot_of(int buffer) const {
  const auto guest = buffer + std::ssize(guests) - std::ssize(buffers_at_end);
  return guest < 0 ? buffer : guests[guest].slot;
}

int SweepGraph::first_version(int buffer) const {
  const auto guest = buffer + std::ssize(guests) - std::ssize(buffers_at_end);
  return guest < 0 ? buffer : guests[guest].version;
}

Footprint footprint_of(const Plan& plan, const Node& node, std::size_t i) {
  if (node.kind == Node::Kind::pass) return plan.footprints[node.call->pass][i];
  return {.read = true,
          .written = node.kind == Node::Kind::sources,
          .channels = plan.problem.fields[node.field].channels};
}

// Walks backwards, from what each node reads to how far out its inputs must be right. A field's ghosts beyond
// a wall are not computed like that, which would reverse the order of the roundings: they are filled from the
// same version's cells. Only an intermediate, which has no boundary rules, grows past the walls.
Growths::Growths(const Plan& plan, const SweepRules& rules, const SweepGraph& graph)
    : computed(graph.nodes.size()), read(graph.versions.size()) {
  for (std::size_t number = graph.nodes.size(); number-- > 0;) {
    const Node& node = graph.nodes[number];
    Index3& growth = computed[number];
    if (node.call != nullptr) growth = node.call->margin;
    for (const int version : node.writes) {
      if (version == Node::kUnused) continue;
      const bool is_field = rules.slots[graph.slot_of(graph.versions[version].buffer)].field.has_value();
      growth = max_each(growth, is_field ? rules.exchanged_part(read[version].width) : read[version].width);
    }
    for (std::size_t i = 0; i < node.reads.size(); ++i) {
      if (node.reads[i] == Node::kUnused) continue;
      const Footprint use = footprint_of(plan, node, i);
      Margin& margin = read[node.reads[i]];
      margin.width = max_each(margin.width, growth + use.reach);
      margin.corners |= use.diagonal || growth != Index3{};
    }
  }
}

}  // namespace fp64sim
