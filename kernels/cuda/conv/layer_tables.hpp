// A layer's panels, taps, weights and biases on the device, for the kernels that take them as data.
#pragma once

#include <vector>

#include "kernels/codegen/panels.hpp"
#include "kernels/cuda/driver/module.hpp"

namespace fp64sim::cuda {

class LayerTables {
 public:
  LayerTables(const Pass& layer, Device& device, int panel_width);

  // Of a kernel that takes a GpuLayerArguments, with a block for each panel and each `cells` cells.
  void launch(const Function& function, int threads, Index cells, const Layout& layout, const Launch& launch);

 private:
  template <class T>
  Buffer upload(std::span<const T> values) const;
  const double* biases_for(const Launch& launch);

  Device& device_;
  Panels panels_;
  Buffer panels_on_device_;
  Buffer weights_;
  Buffer taps_;  // for the layout of the first launch, which is the run's
  Buffer biases_;
  std::vector<double> uniforms_;  // that the biases were taken from
};

}  // namespace fp64sim::cuda
