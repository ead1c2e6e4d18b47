#pragma once

#include <memory>

#include "engine/run/backend.hpp"

namespace fp64sim {

struct CudaOptions {
  int node_rank = 0;  // a node's ranks take its GPUs in turn
};

// Compiles passes with NVRTC. Throws MachineError, with the reason, if no GPU can be used.
std::unique_ptr<Backend> make_cuda_backend(const CudaOptions& options);

}  // namespace fp64sim
