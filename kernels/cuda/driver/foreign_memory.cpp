#include "kernels/cuda/driver/foreign_memory.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/units.hpp"
#include "kernels/cuda/driver/device.hpp"

namespace fp64sim::cuda {
namespace {

Context context_of(int ordinal) { return {device_at(ordinal), fmt::format("GPU {}", ordinal)}; }

// A forked child, or a process whose driver has ended, has nothing to free.
void free_on(int ordinal, const double* values) noexcept try {
  const Context context = context_of(ordinal);
  driver().cuCtxSynchronize();
  driver().cuMemFree(address_of(values));
} catch (const std::exception&) {
  return;
}

}  // namespace

std::shared_ptr<double> allocate_on(int ordinal, Index doubles) {
  constexpr Index kMostDoubles = Index{1} << 56;
  const Context context = context_of(ordinal);
  const std::size_t bytes = std::clamp<Index>(doubles, 1, kMostDoubles) * sizeof(double);
  CUdeviceptr start = 0;
  const CUresult result = driver().cuMemAlloc(&start, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw MachineError(fmt::format("GPU {} is out of memory: an array of {} did not fit", ordinal,
                                   format_si(static_cast<double>(bytes), "B")),
                       "nvidia-smi shows what else uses it");
  }
  check(result, "allocating memory");
  return {reinterpret_cast<double*>(start), [ordinal](const double* values) { free_on(ordinal, values); }};
}

void wait_for_default_stream(int ordinal) {
  const Context context = context_of(ordinal);
  check(driver().cuStreamSynchronize(CU_STREAM_LEGACY), "finishing its earlier work");
}

void copy_doubles(int ordinal, const double* from, double* to, Index doubles) {
  if (doubles == 0) return;
  const Context context = context_of(ordinal);
  check(driver().cuMemcpyAsync(address_of(to), address_of(from), doubles * sizeof(double), CU_STREAM_LEGACY),
        "copying an array");
  check(driver().cuStreamSynchronize(CU_STREAM_LEGACY), "copying an array");
}

}  // namespace fp64sim::cuda
