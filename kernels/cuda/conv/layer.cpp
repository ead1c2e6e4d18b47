#include "kernels/cuda/conv/layer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/codegen/print_pass.hpp"
#include "kernels/cuda/arguments.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kLayerThreads = 128, kPanel = 8, kCells = 4;

std::string layer_source() {
  return fmt::format("{}constexpr int kPanel = {}, kCells = {};\n{}{}", module_text({"layer_arguments.hpp"}),
                     kPanel, kCells, template_text("layer.cuh"),
                     print_kernel("layer", "run_layer", "GpuLayerArguments", kLayerThreads));
}

}  // namespace

template <class T>
Buffer LayerKernel::upload(std::span<const T> values) const {
  Buffer buffer = device_.allocate(values.size_bytes() / sizeof(double), Memory::device);
  check(driver().cuMemcpyHtoDAsync(address_of(buffer.get()), values.data(), values.size_bytes(),
                                   device_.stream(Lane::compute)),
        "loading weights");
  device_.wait(Lane::compute);
  return buffer;
}

LayerKernel::LayerKernel(const Pass& source, Device& device)
    : PassKernel(source),
      device_(device),
      module_(device, layer_source()),
      function_(module_.function("layer")),
      panels_(source, kPanel),
      panels_on_device_(upload<Panel>(panels_.panels())),
      weights_(upload(panels_.weights())) {}

// The driver reads pageable memory before it returns, and the stream keeps the copy behind earlier launches.
const double* LayerKernel::biases_for(const Launch& launch) const {
  const auto bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };
  if (biases_ && std::ranges::equal(uniforms_, launch.uniforms, {}, bits, bits)) return biases_.get();
  uniforms_ = launch.uniforms;
  const std::vector<double> values = panels_.biases(launch);
  if (!biases_) biases_ = device_.allocate(std::ssize(values), Memory::device);
  check(driver().cuMemcpyHtoDAsync(address_of(biases_.get()), values.data(), values.size() * sizeof(double),
                                   device_.stream(Lane::compute)),
        "loading a bias");
  return biases_.get();
}

void LayerKernel::run(const Layout& layout, const Launch& launch) const {
  if (!taps_) taps_ = upload<long long>(panels_.taps(layout));
  LayerArguments layer = panels_.arguments(layout, launch);
  layer.panels = reinterpret_cast<const Panel*>(panels_on_device_.get());
  layer.taps = reinterpret_cast<const long long*>(taps_.get());
  layer.weights = weights_.get();
  layer.biases = biases_for(launch);
  function_.launch(ceil_div(launch.box.cells(), Index{kLayerThreads} * kCells) * layer.panel_count,
                   {1, 1, kLayerThreads},
                   Arguments().add(frame_of(layout, launch.box, {1, 1, 1})).add(launch.scalars).add(layer),
                   device_.stream(Lane::compute));
}

}  // namespace fp64sim::cuda
