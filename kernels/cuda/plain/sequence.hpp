// The kernel of kernels/templates/cuda/sequence.cuh, which runs many small passes and copies in one launch.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/backend/accelerator.hpp"
#include "kernels/cuda/driver/module.hpp"

namespace fp64sim::cuda {

std::string sequence_source(std::span<const Pass> passes);

class Sequence : public SequenceKernel {
 public:
  Sequence(Device& device, std::span<const Pass> passes);

  void clear();
  void add(const Layout& layout, const Launch& launch);
  void add(std::span<const BoxCopy> copies);
  void launch();  // all that was added, on the compute lane

 private:
  void add_entry(Index kind, const Arguments& arguments, Index cells);

  Device& device_;
  std::vector<Pass> passes_;
  Module module_;
  Function function_;
  std::map<const Kernel*, Index> kinds_;
  std::string list_;
  Index most_cells_ = 0;
  // Small grids keep their buffers and their uniforms, so a few lists recur, and each is uploaded once.
  std::map<std::string, Buffer> uploaded_;
};

}  // namespace fp64sim::cuda
