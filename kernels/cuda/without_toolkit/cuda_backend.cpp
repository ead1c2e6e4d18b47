// All of the CUDA backend in a build without the CUDA Toolkit.
#include "kernels/cuda/cuda_backend.hpp"

#include "engine/core/error.hpp"

namespace fp64sim {

std::unique_ptr<Backend> make_cuda_backend(const CudaOptions&) {
  throw MachineError("this fp64sim was built without CUDA",
                     "install the CUDA Toolkit and build again, or run with --backend cpu");
}

}  // namespace fp64sim
