// The plain kernel of kernels/templates/cuda/plain.cuh, which can run any pass.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/cuda/driver/module.hpp"

namespace fp64sim::cuda {

struct PassKernel : Kernel {
  using Kernel::Kernel;
  virtual void run(const Layout& layout, const Launch& launch) const = 0;  // on the compute lane
};

class PlainKernel : public PassKernel {
 public:
  PlainKernel(const Pass& source, Device& device, std::shared_ptr<Module> module, const std::string& name);

  void run(const Layout& layout, const Launch& launch) const override;

 private:
  Index blocks_for(Index tiles) const;

  Device& device_;
  std::shared_ptr<Module> module_;
  Function function_;
};

// A PassKernel for each pass. All but the layers are compiled at once.
std::vector<std::unique_ptr<Kernel>> compile_plain(Device& device, std::span<const Pass> passes);
std::string plain_source(std::span<const Pass> passes);  // of that module

double plain_clocks(const Traits& traits, const Pass& pass, const Index3& extent);

}  // namespace fp64sim::cuda
