#include "engine/exec/placement/halo_traffic.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "engine/parallel/halo_schedule.hpp"
#include "engine/schedule/dry_run.hpp"

namespace fp64sim {
namespace {

double cells_in(const Box& box) {
  double cells = box.empty() ? 0 : 1;
  for (const Index length : box.extent()) cells *= static_cast<double>(length);
  return cells;
}

// The largest blocks come first along each axis, but the very first may lie at a wall.
std::set<int> busiest_ranks(const Decomposition& blocks) {
  std::set<int> ranks;
  for (Index corner = 0; corner < 8; ++corner) {
    Index3 place = cell_at(corner, {2, 2, 2});
    for (int axis = 0; axis < 3; ++axis) place[axis] = std::min(place[axis], blocks.split()[axis] - 1);
    ranks.insert(blocks.rank_at(place));
  }
  return ranks;
}

class Counter {
 public:
  Counter(const Plan& plan, const Placement& placement, int rank)
      : plan_(plan), placement_(placement), rank_(rank), block_(placement.decomposition.block(rank)) {}

  HaloTraffic count(const std::vector<ExpectedSweep>& sweeps) {
    for (const auto& [graph, per_step, for_gradient] : sweeps) {
      if (per_step == 0) continue;
      const Growths growths(plan_, placement_, graph);
      const int passes = add_work(graph, growths, per_step);
      add_messages(graph, growths, per_step, placement_.fuses || passes == 1);
    }
    if (work_ > 0) sum_.repeated_work /= work_;
    if (sum_.sweeps_per_step == 0) return sum_;
    for (double* each : {&sum_.bytes, &sum_.messages, &sum_.overlapped}) *each /= sum_.sweeps_per_step;
    return sum_;
  }

 private:
  // The block, moved out by `width` on the sides where it has another rank beside it.
  double cells_with(const Index3& width) const {
    const Decomposition& blocks = placement_.decomposition;
    Box box = block_;
    for (int axis = 0; axis < 3; ++axis) {
      if (blocks.split()[axis] == 1) continue;
      if (plan_.periodic[axis] || block_.lo[axis] > 0) box.lo[axis] -= width[axis];
      if (plan_.periodic[axis] || block_.hi[axis] < blocks.shape()[axis]) box.hi[axis] += width[axis];
    }
    return cells_in(box);
  }

  int add_work(const SweepGraph& graph, const Growths& growths, double per_step) {
    int passes = 0;
    bool reduces = false;
    for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
      if (graph.nodes[i].kind != Node::Kind::pass) continue;
      ++passes;
      reduces |= !plan_.passes[graph.nodes[i].call->pass].accumulations.empty();
      work_ += per_step;
      sum_.repeated_work += per_step * (cells_with(growths.computed[i]) / cells_in(block_) - 1);
    }
    if (reduces) sum_.reductions_per_step += per_step;
    return passes;
  }

  // As Sweep::run does: one message for each peer, with all the fields in it.
  void add_messages(const SweepGraph& graph, const Growths& growths, double per_step, bool overlaps) {
    std::set<int> peers;
    Index3 widest{};
    for (std::size_t slot = 0; slot < graph.buffers_at_end.size(); ++slot) {
      const Index3 width = placement_.exchanged_part(growths.read[slot].width);
      // The result of an FFT is no field, and comes with its halo.
      if (width == Index3{} || !placement_.slots[slot].field) continue;
      const int number = placement_.slots[slot].field.value();
      const Field& field = plan_.problem.fields[number];
      if (!field.written || field.has_given_ghosts) continue;
      widest = max_each(widest, width);
      for (const Transfer& send : sends({width, plan_.fields[number].periodic, growths.read[slot].corners})) {
        peers.insert(send.peer);
        sum_.bytes += per_step * sizeof(double) * placement_.slots[slot].channels * cells_in(send.from);
      }
    }
    if (peers.empty()) return;
    sum_.sweeps_per_step += per_step;
    sum_.messages += per_step * static_cast<double>(peers.size());
    if (overlaps) sum_.overlapped += per_step * cells_with(Index3{} - widest) / cells_in(block_);
  }

  const std::vector<Transfer>& sends(const HaloShape& shape) {
    const auto [entry, is_new] = sends_.try_emplace(shape);
    if (is_new) entry->second = halo_schedule(placement_.decomposition, rank_, shape).sends;
    return entry->second;
  }

  const Plan& plan_;
  const Placement& placement_;
  int rank_;
  Box block_;
  std::map<HaloShape, std::vector<Transfer>> sends_;
  HaloTraffic sum_;
  double work_ = 0;
};

}  // namespace

HaloTraffic halo_traffic(const Plan& plan, const Placement& placement) {
  if (placement.decomposition.ranks() == 1) return {};
  const std::vector<ExpectedSweep> sweeps = dry_run(plan, placement);
  HaloTraffic most;
  for (const int rank : busiest_ranks(placement.decomposition)) {
    const HaloTraffic found = Counter(plan, placement, rank).count(sweeps);
    if (found.bytes * found.sweeps_per_step >= most.bytes * most.sweeps_per_step) most = found;
  }
  return most;
}

}  // namespace fp64sim
