#include "kernels/cuda/conv/correlation.hpp"

#include <fmt/core.h>

#include <span>

#include "kernels/cuda/driver/module.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kCorrelationThreads = 256, kStagedApart = 17;  // as in the template

// The template's arguments.
struct ThreadSums {
  int lanes, output_threads, taps, outputs;

  Index patch_taps() const { return Index{kCorrelationThreads} / lanes / output_threads * taps; }
  Index patch_outputs() const { return Index{output_threads} * outputs; }
};

ThreadSums choose_thread_sums(const TiledCorrelation& correlation) {
  const Index outputs = correlation.patches.front().outputs;
  if (correlation.box.lanes == 1) return outputs > 32 ? ThreadSums{1, 16, 4, 4} : ThreadSums{1, 4, 2, 4};
  return outputs > 2 ? ThreadSums{4, 4, 4, 3} : ThreadSums{4, 1, 1, 1};
}

std::string correlation_source(const ThreadSums& sums) {
  const std::string function =
      fmt::format("correlate<{}, {}, {}, {}>", sums.lanes, sums.output_threads, sums.taps, sums.outputs);
  return module_text({"correlation_arguments.hpp", "correlation.cuh"}) +
         print_kernel("correlation", function, "GpuCorrelation", kCorrelationThreads) +
         print_kernel("tile_sums", "add_up_tiles", "GpuTileSums", kCorrelationThreads);
}

class GpuCorrelation : public CorrelationKernel {
 public:
  GpuCorrelation(Device& device, const TiledCorrelation& correlation, const ThreadSums& sums)
      : device_(device),
        box_(correlation.box),
        tiles_(correlation.tiles()),
        module_(device, correlation_source(sums)),
        correlate_(
            module_.function("correlation", 8 * (sums.patch_taps() + sums.patch_outputs()) * kStagedApart)),
        add_up_(module_.function("tile_sums")) {
    const std::vector<SumPatch> patches =
        correlation.patches_of_at_most(sums.patch_taps(), sums.patch_outputs());
    patch_count_ = std::ssize(patches);
    patches_ = upload(std::as_bytes(std::span(patches)));
    taps_ = upload(std::as_bytes(std::span(correlation.taps)));
  }

  void sum_tiles(const double* input, const double* cotangent, double* sums, bool adds) override {
    const CorrelationArguments work{
        box_, reinterpret_cast<const long long*>(taps_.get()), input, cotangent, sums, adds ? 1 : 0};
    correlate_.launch(tiles_ * patch_count_, {1, 1, kCorrelationThreads},
                      Arguments().add(work).add(patches_.get()).add(patch_count_),
                      device_.stream(Lane::compute));
  }

  void add_up(const double* sums, Index tiles, Index length, double* table) override {
    add_up_.launch(ceil_div(length, kCorrelationThreads), {1, 1, kCorrelationThreads},
                   Arguments().add(sums).add(tiles).add(length).add(table), device_.stream(Lane::compute));
  }

 private:
  Buffer upload(std::span<const std::byte> bytes) {
    Buffer buffer = device_.allocate(std::ssize(bytes) / 8, Memory::device);
    check(driver().cuMemcpyHtoDAsync(address_of(buffer.get()), bytes.data(), bytes.size(),
                                     device_.stream(Lane::compute)),
          "loading taps");
    device_.wait(Lane::compute);
    return buffer;
  }

  Device& device_;
  CorrelatedBox box_;
  Index tiles_;
  Module module_;
  Function correlate_;
  Function add_up_;
  Index patch_count_ = 0;
  Buffer patches_;
  Buffer taps_;
};

}  // namespace

std::unique_ptr<CorrelationKernel> make_correlation(Device& device, const TiledCorrelation& correlation) {
  return std::make_unique<GpuCorrelation>(device, correlation, choose_thread_sums(correlation));
}

}  // namespace fp64sim::cuda
