// Cuts a sweep into the launches that a backend expects to be quickest.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/plan/layout.hpp"
#include "engine/schedule/fusion.hpp"

namespace fp64sim {

// A backend's estimates for one block, in its own clocks. They serve only to compare.
class CostModel {
 public:
  virtual ~CostModel() = default;
  virtual double launch_clocks() const = 0;  // of a kernel that has little to do
  virtual double plain_clocks(const Pass& pass, const Layout& layout) const = 0;
  // None if the backend has no kernel that holds so much.
  virtual std::optional<double> fused_clocks(const Fusion& fusion, const Layout& layout) = 0;
};

// Either fused nodes, or one node on the backend's plain kernels.
struct Group {
  int begin = 0;
  int end = 0;
  std::optional<FusedNodes> fused;
  double clocks = 0;
  double launches = 0;    // at most, with those that fill ghosts
  bool in_parts = false;  // of one node: its call's parts run in place of its pass
};

struct Partitioner {
  const Plan& plan;
  const SweepRules& rules;
  const Layout& layout;
  CostModel& costs;
  std::function<bool(const Fusion&)> is_allowed = nullptr;  // all are, without it

  std::vector<Group> partition(const SweepGraph& graph) const;
  // Why the whole sweep is not one group.
  Obstacle obstacle(const SweepGraph& graph) const;
};

}  // namespace fp64sim
