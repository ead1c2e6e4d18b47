// The kernel of kernels/templates/cuda/layer.cuh, which can run any layer.
#pragma once

#include <vector>

#include "kernels/codegen/panels.hpp"
#include "kernels/cuda/plain/plain.hpp"

namespace fp64sim::cuda {

class LayerKernel : public PassKernel {
 public:
  LayerKernel(const Pass& source, Device& device);
  void run(const Layout& layout, const Launch& launch) const override;

 private:
  template <class T>
  Buffer upload(std::span<const T> values) const;
  const double* biases_for(const Launch& launch) const;

  Device& device_;
  Module module_;
  Function function_;
  Panels panels_;
  Buffer panels_on_device_;
  Buffer weights_;
  mutable Buffer taps_;  // for the layout of the first launch, which is the run's
  mutable Buffer biases_;
  mutable std::vector<double> uniforms_;  // that the biases were taken from
};

}  // namespace fp64sim::cuda
