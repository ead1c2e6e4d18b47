// Turns the nodes of a sweep into a backend's work, on this rank's buffers.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/backend/accelerator.hpp"
#include "engine/exec/storage.hpp"

namespace fp64sim {

// What differs from one sweep to the next.
struct NodeValues {
  std::vector<double> clock{};  // and the problem's scalars, for the walls
  std::vector<double> uniforms{};
  DeviceScalars scalars{};
  std::vector<Inject> injects{};  // one for each of the field's injections
  std::vector<Sample> samples{};  // and samplings
  int account = 0;                // of a pass, for the timings
};

// Work that runs in this order.
struct Batch {
  std::vector<BoxCopy> wraps{};  // ghosts round the wrapped axes
  std::vector<Task> tasks;
  FusedKernel* kernel = nullptr;
  FusedLaunch fused{};  // these two if there is a kernel
  int account = 0;
  Index3 reach{};  // at most, from a cell that it writes to one that it reads. Only on a backend that fuses

  void run(Backend& backend, const Layout& layout) const;
};

// What stays the same through a run.
struct SweepContext {
  const Plan& plan;
  const SweepRules& rules;
  const Layout& layout;
  std::span<const std::unique_ptr<Kernel>> kernels;  // by pass
};

// Takes the nodes in order, and keeps track of which ghosts are up to date.
class BatchBuilder {
 public:
  // `buffers` has the volume of each of the graph's buffers. Fused nodes may make them change places.
  BatchBuilder(const SweepContext& context, const SweepGraph& graph, const Growths& growths,
               std::span<const NodeValues> values, std::vector<Volume*>& buffers);

  // Where it needs `wraps`, a batch takes one node only.
  void add(int number, Batch& batch, bool in_parts = false);
  void add(const Group& group, FusedKernel* kernel, Batch& batch);
  // Of the volume, as far as the layout has them.
  void add_all_ghosts(Volume& volume, const NodeValues& reader, Batch& batch) const;

 private:
  Volume& volume_of(int version) const { return *buffers_[graph_.versions[version].buffer]; }
  void add_pass(int number, Batch& batch, bool in_parts);
  void add_parts(int number, Launch launch, Batch& batch);
  void add_on_box(int number, Launch launch, Batch& batch);
  void add_ghosts_for(int number, Batch& batch);
  void add_wraps(const Volume& volume, const Index3& width, Batch& batch) const;
  void add_walls(const Volume& volume, const Index3& width, const NodeValues& reader, Batch& batch) const;
  bool writes_intermediate(const Node& node) const;
  Box box_of(int number) const;
  Box box_of(const Group& group) const;

  const Plan& plan_;
  const SweepRules& rules_;
  const Layout& layout_;
  std::span<const std::unique_ptr<Kernel>> kernels_;
  const SweepGraph& graph_;
  const Growths& growths_;
  std::span<const NodeValues> values_;
  std::vector<Volume*>& buffers_;
};

// Cuts a box off `beyond` cells past each wall.
Box within_walls(Box box, const Index3& shape, const std::array<bool, 3>& periodic,
                 const Index3& beyond = {});

}  // namespace fp64sim
