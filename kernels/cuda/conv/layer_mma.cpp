#include "kernels/cuda/conv/layer_mma.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/plan/cost.hpp"
#include "engine/plan/layer.hpp"
#include "kernels/cuda/arguments.hpp"
#include "kernels/cuda/conv/layer_tables.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kTileCells = 128, kSliceTaps = 16, kTapPitch = 132;  // as in LayerTile; a thread for each cell
constexpr int kWidestPanel = 64;  // whose sums take half of a thread's registers
constexpr int kOtherLayerRegisters = 88;

Index taps_of(const Table& table) { return product(table.shape) * table.inputs; }

// The narrowest that needs no more panels than the widest would: 70 outputs are 40 and 30, not 64 and 6.
int panel_width(int outputs) {
  return static_cast<int>(round_up(ceil_div(outputs, ceil_div(outputs, kWidestPanel)), 8));
}

class LayerMma : public Schedule {
 public:
  LayerMma(Device& device, const Node& node, const Pass& layer, int width)
      : Schedule(device),
        node_(node),
        layer_(layer),
        width_(width),
        resident_(resident_blocks(device.traits(), kTileCells, kOtherLayerRegisters + 5 * width / 2,
                                  shared_bytes())),
        bytes_per_cell_(bytes_per_cell(layer)) {
    for (const Convolution& each : layer.convolutions) {
      const Index panels = ceil_div(each.table->outputs, width);
      panels_ += panels;
      slices_ += panels * ceil_div(taps_of(*each.table), kSliceTaps);
    }
  }

  std::string name() const override { return fmt::format("layer_mma_{}", width_); }
  int family() const override { return 2; }
  Index3 least_extent() const override { return {1, 1, 1}; }

  std::string source() const override {
    return module_text({"layer_arguments.hpp", "layer.cuh", "layer_mma.cuh"}) +
           print_kernel(name(), fmt::format("run_layer_mma<{}>", width_), "GpuLayerArguments", kTileCells,
                        resident_);
  }

  std::string subject() const override {
    std::string text = source();
    for (const Convolution& each : layer_.convolutions)
      text += fmt::format("{} by {}\n", taps_of(*each.table), each.table->outputs);
    return text;
  }

  // Tensor cores have twice the FMA rate, and the loads of the next slice overlap them.
  double clocks(const Index3& extent) const override {
    const Traits& traits = device().traits();
    const double slice = kSliceTaps * std::max(kTileCells * width_ / (2 * traits.fp64_per_clock),
                                               (kTileCells + width_) * kCacheClocks);
    const double all_panels =
        std::max(static_cast<double>(slices_) * slice,
                 static_cast<double>(kTileCells * bytes_per_cell_) / traits.bytes_per_clock);
    const double block = all_panels / static_cast<double>(panels_) + 2 * kMemoryLatency / resident_;
    return clocks_in_waves(traits, ceil_div(product(extent), kTileCells) * panels_, block,
                           resident_ * kTileCells);
  }

  void run(const Layout& layout, const FusedLaunch& launch) override {
    if (!tables_) tables_.emplace(layer_, device(), width_);
    tables_->launch(function(), kTileCells, kTileCells, layout, as_launch(node_, launch));
  }

 private:
  Index shared_bytes() const {
    return (Index{2} * kSliceTaps * (kTapPitch + width_) + kTileCells) * Index{sizeof(double)};
  }
  Function load(Module& module) const override { return module.function(name(), shared_bytes()); }

  const Node& node_;
  const Pass& layer_;
  int width_;
  int resident_;
  Index bytes_per_cell_;
  Index panels_ = 0;
  Index slices_ = 0;                   // of all panels
  std::optional<LayerTables> tables_;  // only once it runs, since the weights may be many
};

}  // namespace

Schedules layer_mma_schedules(Device& device, const Fusion& fusion) {
  if (fusion.fills_ghosts || !device.traits().has_fp64_tensor_cores) return {};
  const Node& node = fusion.nodes.front();
  const Pass& pass = fusion.plan->passes[node.call->pass];
  if (!is_layer(pass)) return {};
  int outputs = 0;
  for (const Convolution& each : pass.convolutions) outputs = std::max(outputs, each.table->outputs);
  Schedules schedules;
  if (outputs > 1) schedules.push_back(std::make_unique<LayerMma>(device, node, pass, panel_width(outputs)));
  return schedules;
}

}  // namespace fp64sim::cuda
