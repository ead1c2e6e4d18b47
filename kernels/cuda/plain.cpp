#include "kernels/cuda/plain.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/core/error.hpp"
#include "engine/plan/cost.hpp"
#include "engine/plan/layer.hpp"
#include "kernels/cuda/arguments.hpp"
#include "kernels/cuda/layer.hpp"
#include "kernels/cuda/tables.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kThreads = 256;

// Within the 48 KB of shared memory that leave room for several blocks.
int copies_of_totals(const Pass& pass) {
  return pass.accumulations.empty() ? 0 : std::min(16, 64 / static_cast<int>(pass.accumulations.size()));
}

// 64 by 2 by 2 where the box allows; what a thin axis cannot use goes to the others.
Index3 tile_for(const Index3& extent) {
  Index3 tile{1, 1, 1};
  for (const Index3& limit : {Index3{2, 2, 64}, Index3{64, kThreads, kThreads}}) {
    for (const int axis : {kX, kY, kZ}) {
      while (product(tile) < kThreads && tile[axis] < std::min(extent[axis], limit[axis])) tile[axis] *= 2;
    }
  }
  return tile;
}

}  // namespace

PlainKernel::PlainKernel(const Pass& source, Device& device, std::shared_ptr<Module> module,
                         const std::string& name)
    : PassKernel(source),
      device_(device),
      module_(std::move(module)),
      function_(module_->function(
          name, copies_of_totals(pass) * std::ssize(pass.accumulations) * Index{sizeof(Total)})) {}

void PlainKernel::run(const Layout& layout, const Launch& launch) const {
  const Index3 tile = tile_for(launch.box.extent());
  const Index3 tiles = tiles_over(launch.box.extent(), tile);
  function_.launch(blocks_for(product(tiles)), tile, pass_arguments(layout, launch, tiles),
                   device_.stream(Lane::compute));
}

// Totals take few blocks, but enough that a block's limbs cannot overflow.
Index PlainKernel::blocks_for(Index tiles) const {
  constexpr Index kBlocksPerMultiprocessor = 16;
  constexpr Index kMostTermsPerBlock = Index{1} << 29;
  if (pass.accumulations.empty()) return tiles;
  Index terms = 0;
  for (const Accumulation& each : pass.accumulations) terms = std::max(terms, std::ssize(each.values));
  return std::min(tiles, std::max(kBlocksPerMultiprocessor * device_.traits().multiprocessors,
                                  ceil_div(tiles * kThreads * terms, kMostTermsPerBlock)));
}

double plain_clocks(const Traits& traits, const Pass& pass, const Index3& extent) {
  constexpr double kBookkeeping = 80;  // instructions, to find a thread's cell
  const Work work(pass);
  constexpr double kShareOfPeak = 0.75;  // with one cell for each thread, little overlaps
  const double moving =
      std::max({work.loads * kSharedClocks, work.planes * kCacheClocks, work.bytes / traits.bytes_per_clock,
                (work.fp64_instructions + work.other_instructions + work.loads + kBookkeeping) /
                    kInstructionsPerClock});
  const double per_cell = std::max(work.fp64_instructions / traits.fp64_per_clock, moving / kShareOfPeak);
  const Index blocks = product(tiles_over(extent, tile_for(extent)));
  return 2 * kMemoryLatency + clocks_in_waves(traits, blocks, per_cell * kThreads, 4 * kThreads);
}

std::vector<std::unique_ptr<Kernel>> compile_plain(Device& device, std::span<const Pass> passes) {
  std::string source = module_text({"totals.cuh", "plain.cuh"});
  std::vector<PrintedPass> printed(passes.size());
  for (std::size_t i = 0; i < passes.size(); ++i) {
    if (is_layer(passes[i])) continue;
    if (!pass_arguments_fit(passes[i])) {
      throw ConfigError(
          "a stage has more than 4,000 values that vary in time alone, the limit of the cuda backend",
          "split the stage, or use --backend cpu");
    }
    printed[i] = print_with_tables(passes[i], std::to_string(i), false);
    source += printed[i].text +
              print_kernel(fmt::format("plain{}", i),
                           fmt::format("run_plain<Pass{0}, Tables{0}, {1}>", i, copies_of_totals(passes[i])),
                           fmt::format("PassArguments<Pass{}>", i), kThreads, 1, bytes_per_cell(passes[i]));
  }

  const auto module = std::make_shared<Module>(device, source);
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (std::size_t i = 0; i < passes.size(); ++i) {
    if (is_layer(passes[i])) {
      kernels.push_back(std::make_unique<LayerKernel>(passes[i], device));
      continue;
    }
    if (!printed[i].weights.empty()) module->set_variable(printed[i].variable, printed[i].weights);
    kernels.push_back(std::make_unique<PlainKernel>(passes[i], device, module, fmt::format("plain{}", i)));
  }
  return kernels;
}

}  // namespace fp64sim::cuda
