#include "kernels/cuda/conv/layer.hpp"

#include <fmt/core.h>

namespace fp64sim::cuda {
namespace {

constexpr int kLayerThreads = 128, kPanel = 8, kCells = 4;

std::string layer_source() {
  return module_text({"layer_arguments.hpp", "layer.cuh"}) +
         print_kernel("layer", fmt::format("run_layer<{}, {}>", kPanel, kCells), "GpuLayerArguments",
                      kLayerThreads);
}

}  // namespace

LayerKernel::LayerKernel(const Pass& source, Device& device)
    : PassKernel(source),
      module_(device, layer_source()),
      function_(module_.function("layer")),
      tables_(source, device, kPanel) {}

void LayerKernel::run(const Layout& layout, const Launch& launch) const {
  tables_.launch(function_, kLayerThreads, Index{kLayerThreads} * kCells, layout, launch);
}

}  // namespace fp64sim::cuda
