#pragma once

#include <memory>
#include <optional>

#include "engine/run/backend.hpp"
#include "kernels/cpu/register_block.hpp"
#include "kernels/cpu/tiling.hpp"

namespace fp64sim {

// Choices that the backend otherwise makes itself. None of them can change a result.
struct CpuSchedule {
  std::optional<int> depth;
  std::optional<Tiling> tiling;
  std::optional<RegisterBlock> block;
};

// Compiles passes to vector code at run time.
std::unique_ptr<Backend> make_cpu_backend(int threads, const CpuSchedule& schedule = {});

}  // namespace fp64sim
