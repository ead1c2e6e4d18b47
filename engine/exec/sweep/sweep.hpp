// Collects stages into sweeps (engine/schedule/graph.hpp) and runs them: one halo exchange, then all the
// nodes.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "engine/exec/correlation/correlator.hpp"
#include "engine/exec/exchange/halo_exchange.hpp"
#include "engine/exec/fft/fourier.hpp"
#include "engine/exec/fft/transform_solver.hpp"
#include "engine/exec/placement/placement.hpp"
#include "engine/exec/sweep/batch.hpp"
#include "engine/schedule/collector.hpp"

namespace fp64sim {

// A kernel for each fusion that may be used.
using FusedKernels = std::map<Fusion, FusedKernel*>;

class HoistedStamps;  // engine/exec/hoist/stamps.hpp

class Sweep {
 public:
  Sweep(const SweepContext& context, const Decomposition& decomposition, Storage& storage,
        Exchanger& exchanger, FusedKernels fused);

  // Runs the sweep so far, and then one of the plan's FFT convolutions. See FFT convolutions::apply.
  bool convolve_by_fft(int number, std::span<const double> scalars, bool checks);
  Conditioning solve_by_transforms(int number, const std::vector<double>& coefficients);  // likewise
  Correlator& correlator();                                                               // likewise

  // A sweep with no room for the stage runs first.
  void add(const Compute& stage, std::span<const double> scalars, const DeviceScalars& on_device);
  void add_points(Node::Kind kind, int field, NodeValues values);
  void swap(const Swap& swap) { collector_.swap(swap); }
  // Puts the volume in `place` into the slot. Once the sweep has run, `place` has the one that left.
  void trade(int slot, Volume*& place, bool is_kept);
  void turn(bool goes_back);
  void end_stages() { collector_.end_stages(); }
  void next_step() { collector_.next_step(); }
  void enter(const Repeat& loop);
  void leave_loop();
  void abandon_loop() { collector_.leave_loop(); }  // on the way out of an error, so it runs nothing

  // Runs the sweep, with a restriction of what the slot then holds as its last task.
  void restrict_from(int slot, const GridTransfer& transfer);
  // Makes a prolongation the first task of the sweep, which must be empty.
  void prolong_to(int slot, GridTransfer transfer);

  // Storage's slots are up to date only after this.
  void run();

 private:
  void refresh_hoisted(const Compute& stage, std::span<const double> scalars);
  void fill_hoisted(int number, std::span<const double> scalars);
  std::vector<HaloExchange::Request> halos_to_exchange(const SweepGraph& graph, const Growths& growths);
  const std::vector<Group>& groups_of(const SweepGraph& graph);
  std::vector<Batch> make_batches(const SweepGraph& graph, const Growths& growths);
  void add_transfers(const SweepGraph& graph, std::vector<Batch>& batches);
  std::size_t choose_overlap(const SweepGraph& graph);

  SweepContext context_;
  const Decomposition& decomposition_;
  Storage& storage_;
  Backend& backend_;
  FusedKernels fused_;
  std::map<SweepGraph, std::vector<Group>> partitions_;
  HaloExchange exchange_;
  Collector collector_;
  std::optional<FftRunner> ffts_;
  std::optional<TransformSolver> solves_;
  Correlator correlator_;
  std::shared_ptr<HoistedStamps> stamps_;
  std::vector<NodeValues> values_;
  std::optional<GridTransfer> prolongation_;
  std::optional<std::pair<int, GridTransfer>> restriction_;  // with its slot
  std::vector<Volume**> guests_;
  std::vector<Volume*> buffers_;  // of the sweep that is running
};

}  // namespace fp64sim
