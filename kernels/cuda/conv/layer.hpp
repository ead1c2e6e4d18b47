// The kernel of kernels/templates/cuda/layer.cuh, which can run any layer.
#pragma once

#include "kernels/cuda/conv/layer_tables.hpp"
#include "kernels/cuda/plain/plain.hpp"

namespace fp64sim::cuda {

class LayerKernel : public PassKernel {
 public:
  LayerKernel(const Pass& source, Device& device);
  void run(const Layout& layout, const Launch& launch) const override;

 private:
  Module module_;
  Function function_;
  mutable LayerTables tables_;
};

}  // namespace fp64sim::cuda
