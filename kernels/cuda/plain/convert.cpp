#include "kernels/cuda/plain/convert.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/error.hpp"
#include "kernels/cuda/driver/foreign_memory.hpp"
#include "kernels/cuda/driver/module.hpp"
#include "kernels/templates/cuda/convert_arguments.hpp"

namespace fp64sim::cuda {
namespace {

gpu::Numbers for_kernel(const Numbers& numbers) {
  gpu::Numbers result{const_cast<void*>(numbers.data), numbers.kind, numbers.bits, {}};
  std::ranges::copy(numbers.strides, result.strides);
  return result;
}

}  // namespace

double convert(int ordinal, std::span<const Index> shape, const Numbers& from, const Numbers& to,
               bool rounds) {
  constexpr Index kBlocksPerMultiprocessor = 8;
  if (shape.size() > gpu::kMostConvertedAxes) {
    throw ConfigError(
        fmt::format("an array on a GPU has {} axes; the limit is {}", shape.size(), gpu::kMostConvertedAxes));
  }
  gpu::Conversion job{for_kernel(from), for_kernel(to), {}, std::ssize(shape), 1, nullptr};
  std::ranges::copy(shape, job.extent);
  for (const Index length : shape) job.count *= length;
  if (job.count == 0) return 0;

  Device device(ordinal);
  const Module module(
      device, module_text({"convert_arguments.hpp", "convert.cuh"}) +
                  print_kernel("convert", "convert_numbers", "gpu::Conversion", gpu::kConvertThreads));
  const Buffer largest = rounds ? device.allocate(1, Memory::device) : nullptr;
  job.largest = reinterpret_cast<unsigned long long*>(largest.get());
  const Index blocks = std::min(ceil_div(job.count, gpu::kConvertThreads),
                                kBlocksPerMultiprocessor * device.traits().multiprocessors);
  module.function("convert").launch(blocks, {1, 1, gpu::kConvertThreads}, Arguments().add(job),
                                    device.stream(Lane::compute));
  device.wait(Lane::compute);
  double size = 0;
  if (rounds) copy_doubles(ordinal, largest.get(), &size, 1);
  return size;
}

}  // namespace fp64sim::cuda
