#pragma once

#include <memory>

#include "engine/backend/backend.hpp"

namespace fp64sim {

// Compiles passes with NVRTC. Throws MachineError, with the reason, if the GPU of this ordinal cannot be
// used.
std::unique_ptr<Backend> make_cuda_backend(int ordinal);

}  // namespace fp64sim
