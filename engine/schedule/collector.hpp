// Builds the graph of a sweep from a plan's actions, in the order that they run.
#pragma once

#include <array>
#include <vector>

#include "engine/schedule/graph.hpp"

namespace fp64sim {

class Collector {
 public:
  Collector(const Plan& plan, const SweepRules& rules);

  // If not, the sweep has to be taken first.
  bool has_room_for(const Compute& stage) const;

  void add(const Compute& stage);  // a node for each of its calls
  void add_points(Node::Kind kind, int field);
  void add_points_of_step(bool on_cotangents);  // all sources, then all probes
  void swap(const Swap& swap);
  void trade(int slot, bool is_kept);  // its buffer for a guest. The one that leaves may keep its values
  // Between a gradient's steps and its steps back. The sweep has to be taken first.
  void turn(bool goes_back);
  // After a step's last stage. Scratch fields are then of no more use.
  void end_stages();
  void next_step() { ++step_; }  // or any other change to the clock or a scalar

  // Where sweeps are fused, a loop has sweeps of its own, of whole passes: few kernels then serve all of
  // them. The sweep has to be taken before either call.
  void enter(const Repeat& loop);
  void leave_loop() { most_stages_.pop_back(); }

  // The sweep so far. Slots then have to be given their `buffers_at_end`, since the next one starts from
  // there.
  SweepGraph take();

  bool has_changed(int slot) const { return versions_[slot] != slot; }  // since the sweep began

 private:
  void start();
  Node& add_node(Node::Kind kind, std::size_t buffers);
  int write(int slot);
  void release(int slot);

  const Plan& plan_;
  const SweepRules& rules_;
  std::array<Index, 2> in_steps_;   // the most stages in a sweep: of steps, and of steps back
  std::vector<Index> most_stages_;  // in a sweep: outside all loops, then in each that is running

  SweepGraph graph_;
  std::vector<int> versions_;  // by slot
  Index stages_ = 0;
  Index3 reach_{};
  int step_ = 0;
};

}  // namespace fp64sim
