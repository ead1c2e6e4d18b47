#include "kernels/cpu/cpu_layer.hpp"

#include <fmt/core.h>

#include "engine/core/float_mode.hpp"
#include "kernels/codegen/print_pass.hpp"

namespace fp64sim {
namespace {

constexpr Index kStrip = 3;
constexpr Index kStep = 24;  // vectors: a multiple of both kinds of strip
constexpr Index kWorkWorthThreads = 100'000;

int panel_width() { return cpu_target().registers / 4; }

// The sums that wait between two rounds then fit the second-level cache.
Index longest_chunk() { return cpu_target().is_avx512() ? kStep : 2 * kStep; }

std::string layer_source() {
  return fmt::format("{}{}constexpr int kPanel = {}, kChunk = {};\n{}", template_text("layer_arguments.hpp"),
                     template_text("cpu_vector.hpp"), panel_width(), longest_chunk(),
                     template_text("cpu_layer.hpp"));
}

// It serves every layer, and loading it takes as long as a small one.
const HostLibrary& layer_library() {
  static const HostLibrary library(layer_source());
  return library;
}

}  // namespace

CpuLayer::CpuLayer(const Pass& pass) : panels_(pass, panel_width()), library_(layer_library()) {}

void CpuLayer::run(const Layout& layout, const Launch& launch, int threads) const {
  const auto function =
      reinterpret_cast<void (*)(const LayerArguments&, long long, long long)>(library_.symbol("run_layer"));
  const std::vector<long long> taps = panels_.taps(layout);
  const std::vector<double> biases = panels_.biases(launch);
  LayerArguments layer = panels_.arguments(layout, launch);
  layer.panels = panels_.panels().data();
  layer.taps = taps.data();
  layer.weights = panels_.weights().data();
  layer.biases = biases.data();

  // Every thread gets as many chunks as the others, of whole strips.
  const Index vectors = layer.extent[0] * layer.extent[1] * ceil_div(layer.extent[2], cpu_target().lanes);
  const int team = vectors * std::ssize(panels_.weights()) < kWorkWorthThreads ? 1 : threads;
  const Index strips = ceil_div(vectors, kStrip);
  const Index chunks = std::min(round_up(ceil_div(vectors, longest_chunk()), team), strips);
#pragma omp parallel num_threads(team)
  {
    const DefaultFloatMode mode;
#pragma omp for schedule(guided) nowait
    for (Index i = 0; i < chunks; ++i)
      function(layer, strips * i / chunks * kStrip, std::min(strips * (i + 1) / chunks * kStrip, vectors));
  }
}

}  // namespace fp64sim
