// A layer as the cpu backend runs it: by itself, on the kernel of kernels/templates/cpu/cpu_layer.hpp.
#pragma once

#include "kernels/codegen/panels.hpp"
#include "kernels/jit/host_compiler.hpp"

namespace fp64sim {

class CpuLayer {
 public:
  explicit CpuLayer(const Pass& pass);
  void run(const Layout& layout, const Launch& launch, int threads) const;

 private:
  Panels panels_;
  HostLibrary library_;
};

}  // namespace fp64sim
