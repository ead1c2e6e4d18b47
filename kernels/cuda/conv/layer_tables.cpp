#include "kernels/cuda/conv/layer_tables.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/cuda/arguments.hpp"

namespace fp64sim::cuda {

template <class T>
Buffer LayerTables::upload(std::span<const T> values) const {
  Buffer buffer = device_.allocate(values.size_bytes() / sizeof(double), Memory::device);
  check(driver().cuMemcpyHtoDAsync(address_of(buffer.get()), values.data(), values.size_bytes(),
                                   device_.stream(Lane::compute)),
        "loading weights");
  device_.wait(Lane::compute);
  return buffer;
}

LayerTables::LayerTables(const Pass& layer, Device& device, int panel_width)
    : device_(device),
      panels_(layer, panel_width),
      panels_on_device_(upload<Panel>(panels_.panels())),
      weights_(upload(panels_.weights())) {}

// The driver reads pageable memory before it returns, and the stream keeps the copy behind earlier launches.
const double* LayerTables::biases_for(const Launch& launch) {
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

void LayerTables::launch(const Function& function, int threads, Index cells, const Layout& layout,
                         const Launch& launch) {
  if (panels_.follow_argument()) {
    check(driver().cuMemcpyHtoDAsync(address_of(weights_.get()), panels_.weights().data(),
                                     panels_.weights().size_bytes(), device_.stream(Lane::compute)),
          "loading weights");
  }
  if (!taps_) taps_ = upload<long long>(panels_.taps(layout));
  LayerArguments layer = panels_.arguments(layout, launch);
  layer.panels = reinterpret_cast<const Panel*>(panels_on_device_.get());
  layer.taps = reinterpret_cast<const long long*>(taps_.get());
  layer.weights = weights_.get();
  layer.biases = biases_for(launch);
  function.launch(ceil_div(launch.box.cells(), cells) * layer.panel_count, {1, 1, threads},
                  Arguments().add(frame_of(layout, launch.box, {1, 1, 1})).add(launch.scalars).add(layer),
                  device_.stream(Lane::compute));
}

}  // namespace fp64sim::cuda
