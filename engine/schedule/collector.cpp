#include "engine/schedule/collector.hpp"

#include <algorithm>
#include <utility>

#include "engine/plan/cost.hpp"
#include "engine/plan/walk.hpp"

namespace fp64sim {
namespace {

Index stages_outside_loops(const Actions& actions) {
  Index stages = 0;
  for_each_action(
      actions, [&](const Compute&) { ++stages; },
      [&](const Assign& assign) { stages += assign.formula.reductions ? 1 : 0; },
      Skip<Swap, Require, Repeat, CoarseVisit, Invert, Correlate, Push, Pop>());
  return stages;
}

Index stages_in_a_sweep(const Plan& plan, const SweepRules& rules, bool goes_back) {
  if (goes_back && !plan.has_way_back()) return 0;
  const Index stages = rules.fuses
                           ? stages_outside_loops(goes_back ? plan.routines[Gradient::step_back] : plan.step)
                           : (goes_back ? step_back_cost(plan) : step_cost(plan)).stages;
  return rules.depth * std::max<Index>(stages, 1);
}

}  // namespace

Collector::Collector(const Plan& plan, const SweepRules& rules)
    : plan_(plan),
      rules_(rules),
      in_steps_{stages_in_a_sweep(plan, rules, false), stages_in_a_sweep(plan, rules, true)},
      most_stages_{in_steps_.front()} {
  start();
}

void Collector::start() {
  graph_ = {};
  versions_.clear();
  for (int slot = 0; slot < std::ssize(rules_.slots); ++slot) {
    graph_.versions.push_back({.buffer = slot});
    versions_.push_back(slot);
    if (rules_.slots[slot].is_spare) release(slot);
  }
  stages_ = 0;
  reach_ = {};
}

bool Collector::has_room_for(const Compute& stage) const {
  const bool fits_halo = max_each(rules_.exchanged_part(reach_ + stage.reach), rules_.halo) == rules_.halo;
  return fits_halo && stage.ffts.empty() && stages_ < std::max<Index>(most_stages_.back(), 1);
}

Node& Collector::add_node(Node::Kind kind, std::size_t buffers) {
  if (graph_.nodes.empty()) step_ = 0;
  return graph_.nodes.emplace_back(Node{.kind = kind,
                                        .step = step_,
                                        .reads = std::vector(buffers, Node::kUnused),
                                        .writes = std::vector(buffers, Node::kUnused)});
}

void Collector::release(int slot) {
  int& released = graph_.versions[versions_[slot]].released;
  released = std::min(released, static_cast<int>(graph_.nodes.size()));
}

int Collector::write(int slot) {
  release(slot);
  graph_.versions.push_back({.buffer = graph_.versions[versions_[slot]].buffer,
                             .producer = static_cast<int>(graph_.nodes.size()) - 1});
  return versions_[slot] = static_cast<int>(graph_.versions.size()) - 1;
}

void Collector::add(const Compute& stage) {
  if (!stage.fills_tape || rules_.depth == 0) {
    ++stages_;
    reach_ = reach_ + stage.reach;
  }
  for (const Call& call : stage.calls) {
    Node& node = add_node(Node::Kind::pass, call.slots.size());
    node.call = &call;
    for (std::size_t i = 0; i < call.slots.size(); ++i) {
      const Footprint& use = plan_.footprints[call.pass][i];
      const Slot& slot = rules_.slots[call.slots[i]];
      // Outside a box, a field's new version is made of its old one.
      const bool keeps_cells = call.box && slot.field && !slot.is_spare;
      if (use.read || keeps_cells) node.reads[i] = versions_[call.slots[i]];
      if (use.read && slot.is_spare) release(call.slots[i]);
      if (use.written) node.writes[i] = write(call.slots[i]);
      // A coarse grid adds up the channels that arrive. A deep halo should carry that sum, and not all of
      // them.
      if (plan_.problem.is_coarse() && slot.channels > 1 && rules_.halo != plan_.reach)
        stages_ = most_stages_.back();
    }
  }
  for (const Call& call : stage.calls) {  // an intermediate lives for one stage
    for (const int slot : call.slots) {
      if (!rules_.slots[slot].field && !rules_.slots[slot].hoisted) release(slot);
    }
  }
}

void Collector::add_points(Node::Kind kind, int field) {
  const int slot = plan_.fields[field].levels.front();
  Node& node = add_node(kind, 1);
  node.field = field;
  node.reads[0] = versions_[slot];
  if (kind == Node::Kind::sources) node.writes[0] = write(slot);
}

void Collector::add_points_of_step(bool on_cotangents) {
  for (const Node::Kind kind : {Node::Kind::sources, Node::Kind::probes}) {
    for (int number = 0; number < std::ssize(plan_.fields); ++number) {
      const FieldPlan& field = plan_.fields[number];
      const bool has_none = kind == Node::Kind::sources ? field.injections.empty() : field.samplings.empty();
      if (!has_none && field.is_cotangent == on_cotangents) add_points(kind, number);
    }
  }
}

void Collector::swap(const Swap& swap) {
  std::swap(versions_[swap.first], versions_[swap.second]);
  if (rules_.slots[swap.second].is_spare) release(swap.second);
}

void Collector::trade(int slot, bool is_kept) {
  if (!is_kept) release(slot);
  const auto first = static_cast<int>(graph_.versions.size());
  graph_.versions.push_back({.buffer = static_cast<int>(versions_.size())});
  graph_.guests.push_back({slot, first});
  versions_.push_back(std::exchange(versions_[slot], first));
}

void Collector::turn(bool goes_back) { most_stages_.front() = in_steps_[goes_back ? 1 : 0]; }

void Collector::end_stages() {
  for (const int slot : plan_.temporaries) release(slot);
}

void Collector::enter(const Repeat& loop) {
  const Index stages = stages_outside_loops(loop.body) + (loop.until && loop.until->reductions ? 1 : 0);
  most_stages_.push_back(rules_.fuses ? rules_.depth * stages : most_stages_.back());
}

SweepGraph Collector::take() {
  graph_.buffers_at_end.reserve(versions_.size());
  for (const int version : versions_) graph_.buffers_at_end.push_back(graph_.versions[version].buffer);
  SweepGraph graph = std::move(graph_);
  start();
  return graph;
}

}  // namespace fp64sim
