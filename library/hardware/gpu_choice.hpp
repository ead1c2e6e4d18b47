// Which rank takes which GPU.
#pragma once

#include <optional>
#include <string>

#include "kernels/cuda/driver/gpus.hpp"

namespace fp64sim {

// A `list` is what --devices takes. These four are local, and throw ConfigError at `where` for a bad one.
void check_gpu_names(const std::string& list, const Position& where);  // needs no GPU
std::optional<int> count_listed_gpus(const std::optional<std::string>& list,
                                     const Position& where);  // likewise
// The listed ones, or else the visible ones. 1 if none is visible, so that one rank finds out why.
int count_gpus(const std::optional<std::string>& list, const Position& where);
// A node's ranks take the listed GPUs in turn, or else the visible ones. Throws MachineError if none is
// visible.
cuda::Gpu choose_gpu(const std::optional<std::string>& list, const Position& where);

// Collective, and silent if the ranks have no GPUs. Warns if some share one.
void log_gpus_of_ranks(const std::optional<cuda::Gpu>& own);

std::string gpu_label(const cuda::Gpu& gpu);  // "GPU 0 (nvidia-smi 3)", for a visible one
std::string slow_fp64_warning(const cuda::Gpu& gpu);

}  // namespace fp64sim
