#include "kernels/cuda/plain/plain.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "engine/core/error.hpp"
#include "engine/plan/layer.hpp"
#include "kernels/codegen/pieces.hpp"
#include "kernels/cuda/arguments.hpp"
#include "kernels/cuda/conv/layer.hpp"
#include "kernels/cuda/conv/tables.hpp"

namespace fp64sim::cuda {
namespace {

constexpr int kPlainThreads = 256;
constexpr std::size_t kMostOutputsInCode = 64, kOutputsOfAPiece = 32, kFewestOutputsOfAPiece = 4;
constexpr std::size_t kInstructionsOfAPiece = 800;

// Within the 48 KB of shared memory that leave room for several blocks.
int copies_of_totals(const Pass& pass) {
  if (pass.accumulations.empty() || pass.kept_axis == kX) return 0;
  return std::min(16, 64 / static_cast<int>(pass.accumulations.size()));
}

// 64 by 2 by 2 where the box allows; what a thin axis cannot use goes to the others.
Index3 tile_for(const Index3& extent) {
  Index3 tile{1, 1, 1};
  for (const Index3& limit : {Index3{2, 2, 64}, Index3{64, kPlainThreads, kPlainThreads}}) {
    for (const int axis : {kX, kY, kZ}) {
      while (product(tile) < kPlainThreads && tile[axis] < std::min(extent[axis], limit[axis]))
        tile[axis] *= 2;
    }
  }
  return tile;
}

// None for a pass that is short enough to be one kernel.
std::vector<Piece> pieces_if_wide(const Pass& pass) {
  std::size_t outputs = pass.stores.size();
  for (const Accumulation& each : pass.accumulations) outputs = std::max(outputs, each.values.size());
  if (outputs <= kMostOutputsInCode) return {};
  // The time to compile a piece grows faster than its code.
  const std::size_t fitting = std::bit_floor(kInstructionsOfAPiece * outputs / pass.code.size());
  std::vector<Piece> pieces =
      pieces_of(pass, kArrayOrder, std::clamp(fitting, kFewestOutputsOfAPiece, kOutputsOfAPiece));
  for (Piece& piece : pieces) {  // a kernel's totals lie side by side, so it adds nothing to those between
    for (std::size_t i = 1; i < piece.totals.size(); ++i) {
      const int next = piece.totals[i - 1] + 1;
      if (piece.totals[i] == next) continue;
      piece.totals.insert(piece.totals.begin() + i, next);
      piece.pass.accumulations.insert(piece.pass.accumulations.begin() + i,
                                      {pass.accumulations[next].kind, {}});
    }
  }
  return pieces;
}

// A pass of many channels. Like pieces share their code, so it does not grow with the channels.
struct KernelInPieces : PassKernel {
  using PassKernel::PassKernel;

  void run(const Layout& layout, const Launch& launch) const override {
    for (std::size_t i = 0; i < pieces.size(); ++i) {
      const Piece& piece = pieces[i];
      Launch part{kernels[i].get(), launch.box, {}, {}, launch.scalars};
      for (const auto& [buffer, channel] : piece.buffers)
        part.buffers.push_back(launch.buffers[buffer] + channel * layout.channel);
      for (const auto& [uniform, constant] : piece.uniforms)
        part.uniforms.push_back(uniform ? launch.uniforms[*uniform] : constant);
      const Index totals_each = pass.kept_axis ? layout.shape[*pass.kept_axis] : 1;
      if (!piece.totals.empty()) part.scalars.totals += piece.totals.front() * totals_each;
      kernels[i]->run(layout, part);
    }
  }

  std::vector<Piece> pieces;
  std::vector<std::unique_ptr<PlainKernel>> kernels;
};

// The plain kernels of some passes, in one module.
class PlainModule {
 public:
  void add(const Pass& pass) {
    if (number_of(pass) < passes_.size()) return;
    if (!pass_arguments_fit(pass)) {
      throw ConfigError(
          "a stage has more than 4,000 values that vary in time alone, the limit of the cuda backend",
          "split the stage, or use --backend cpu");
    }
    const std::size_t i = passes_.size();
    passes_.push_back(pass);
    source_ += printed_.emplace_back(print_with_tables(pass, std::to_string(i), false)).text;
    source_ += print_kernel(fmt::format("plain{}", i),
                            fmt::format("run_plain<Pass{0}, Tables{0}, {1}>", i, copies_of_totals(pass)),
                            fmt::format("PassArguments<Pass{}>", i), kPlainThreads);
  }

  const std::string& source() const { return source_; }

  void compile(Device& device) {
    module_ = std::make_shared<Module>(device, source_);
    for (const PrintedPass& each : printed_) {
      if (!each.weights.empty()) module_->set_variable(each.variable, each.weights);
    }
  }

  std::unique_ptr<PlainKernel> kernel_for(const Pass& pass, Device& device) const {
    return std::make_unique<PlainKernel>(pass, device, module_, fmt::format("plain{}", number_of(pass)));
  }

 private:
  std::size_t number_of(const Pass& pass) const { return std::ranges::find(passes_, pass) - passes_.begin(); }

  std::vector<Pass> passes_;
  std::vector<PrintedPass> printed_;
  std::string source_ = module_text({"totals.cuh", "plain.cuh"});
  std::shared_ptr<Module> module_;
};

// Returns each pass's pieces, if it has any.
std::vector<std::vector<Piece>> add_in_pieces(std::span<const Pass> passes, PlainModule& module) {
  std::vector<std::vector<Piece>> pieces(passes.size());
  for (std::size_t i = 0; i < passes.size(); ++i) {
    if (is_layer(passes[i])) continue;
    pieces[i] = pieces_if_wide(passes[i]);
    if (pieces[i].empty()) module.add(passes[i]);
    for (const Piece& piece : pieces[i]) module.add(piece.pass);
  }
  return pieces;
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
  Index3 widest = launch.box.extent();
  if (pass.kept_axis && pass.kept_axis != kX) widest[*pass.kept_axis] = 1;
  const Index3 tile = tile_for(widest);
  const Index3 tiles = tiles_over(launch.box.extent(), tile);
  const Index blocks = round_up(blocks_for(product(tiles)), pass.kept_axis ? tiles[*pass.kept_axis] : 1);
  function_.launch(blocks, tile, pass_arguments(layout, launch, tiles), device_.stream(Lane::compute));
}

// Totals take few blocks, but enough that a block's limbs cannot overflow.
Index PlainKernel::blocks_for(Index tiles) const {
  const Index per_multiprocessor = pass.kept_axis == kX ? 8 : 16;  // there every thread merges its own
  constexpr Index kMostTermsPerBlock = Index{1} << 29;
  if (pass.accumulations.empty()) return tiles;
  Index terms = 0;
  for (const Accumulation& each : pass.accumulations) terms = std::max(terms, std::ssize(each.values));
  return std::min(tiles, std::max(per_multiprocessor * device_.traits().multiprocessors,
                                  ceil_div(tiles * kPlainThreads * terms, kMostTermsPerBlock)));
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
  return 2 * kMemoryLatency + clocks_in_waves(traits, blocks, per_cell * kPlainThreads, 4 * kPlainThreads);
}

std::string plain_source(std::span<const Pass> passes) {
  PlainModule module;
  add_in_pieces(passes, module);
  return module.source();
}

std::vector<std::unique_ptr<Kernel>> compile_plain(Device& device, std::span<const Pass> passes) {
  PlainModule module;
  std::vector<std::vector<Piece>> pieces = add_in_pieces(passes, module);
  module.compile(device);

  std::vector<std::unique_ptr<Kernel>> kernels;
  for (std::size_t i = 0; i < passes.size(); ++i) {
    if (is_layer(passes[i])) {
      kernels.push_back(std::make_unique<LayerKernel>(passes[i], device));
    } else if (pieces[i].empty()) {
      kernels.push_back(module.kernel_for(passes[i], device));
    } else {
      auto whole = std::make_unique<KernelInPieces>(passes[i]);
      whole->pieces = std::move(pieces[i]);
      for (const Piece& piece : whole->pieces)
        whole->kernels.push_back(module.kernel_for(piece.pass, device));
      kernels.push_back(std::move(whole));
    }
  }
  return kernels;
}

}  // namespace fp64sim::cuda
