#include "kernels/cpu/cpu_backend.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "engine/core/environment.hpp"
#include "engine/core/error.hpp"
#include "engine/core/log.hpp"
#include "engine/core/overloaded.hpp"
#include "kernels/cpu/cache_model.hpp"
#include "kernels/cpu/cpu_source.hpp"
#include "kernels/reference/host_backend.hpp"
#include "kernels/templates/cpu_arguments.hpp"

namespace fp64sim {
namespace {

constexpr Index kCellsWorthSpecializing = 1 << 20;
constexpr Index kPassesThatKeepCellsNear = 8;

struct CompiledPass : Kernel {
  explicit CompiledPass(const Pass& source) : Kernel(source), uses(footprints(source)) {
    for (const Convolution& convolution : source.convolutions)
      tables.push_back(convolution.table->weights.data());
  }

  std::optional<HostLibrary> library;
  CpuKernel function = nullptr;
  std::vector<Footprint> uses;
  std::vector<const double*> tables;
};

const CompiledPass& compiled(const Launch& launch) {
  return static_cast<const CompiledPass&>(*launch.kernel);
}

void add_to_total(Total* totals, int number, int reduce, double term) {
  constexpr std::array kAdders{&Total::add_to_sum, &Total::add_to_min, &Total::add_to_max};
  (totals[number].*kAdders[reduce])(term);
}

// Where a box ends in the halo, nothing needs the cells further out, and whole vectors are quicker than
// parts.
Box in_whole_vectors(Box box, const Layout& layout) {
  const Index lanes = cpu_target().lanes;
  const Index first = layout.block.lo[kX];
  const Box padded = layout.block.grown(layout.halo);
  Index& lo = box.lo[kX];
  Index& hi = box.hi[kX];
  const Index least = lo < 0 ? padded.lo[kX] : std::max<Index>(padded.lo[kX], 0);  // never across a wall
  const Index most = hi > layout.shape[kX] ? padded.hi[kX] : std::min(padded.hi[kX], layout.shape[kX]);
  if (lo < first) lo = std::max(first - round_up(first - lo, lanes), least);
  if (hi > layout.block.hi[kX]) hi = std::min(first + round_up(hi - first, lanes), most);
  return box;
}

// The tasks as the tiling sees them, and how many channels each of their buffers brings into the cache.
struct Chain {
  Chain(const Layout& layout, std::span<const Task> given) {
    const Overloaded describe{[&](const Launch& launch) { add(layout, launch); },
                              [&](const Inject& inject) { add(*inject.list, inject.buffer, true); },
                              [&](const Sample& sample) { add(*sample.list, sample.buffer, false); }};
    for (const Task& task : given) std::visit(describe, task);
  }

  void add(const Layout& layout, const Launch& launch) {
    TiledTask& task = tasks.emplace_back(
        TiledTask{launch.kernel->pass.wall ? launch.box : in_whole_vectors(launch.box, layout), {}, {}});
    if (launch.kernel->pass.wall) task.wall_axis = launch.kernel->pass.wall->axis;
    if (!task.wall_axis) ++passes;
    Index3 furthest{};
    for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
      task.uses.push_back({launch.buffers[i], compiled(launch).uses[i]});
      furthest = max_each(furthest, compiled(launch).uses[i].reach);
      Index& most = channels[launch.buffers[i]];
      most = std::max<Index>(most, compiled(launch).uses[i].channels);
    }
    reach = reach + furthest;
  }

  void add(const CellList& list, const double* buffer, bool written) {
    tasks.push_back({list.bounds, {{buffer, {.read = true, .written = written}}}, {}});
  }

  std::vector<TiledTask> tasks;
  std::map<const double*, Index> channels;
  Index3 reach{};
  Index passes = 0;  // but for walls
};

class CpuBackend : public HostBackend {
 public:
  explicit CpuBackend(int threads) : HostBackend(threads) {
    if (const auto tile = numbers_from_environment("FP64SIM_CPU_TILE", 4, 1)) {
      forced_tiling_ = {{tile->at(kZ), tile->at(kY), tile->at(kX)}, tile->back()};
    }
    if (const auto stream = numbers_from_environment("FP64SIM_CPU_STREAM", 1, 0)) {
      forced_streaming_ = stream->front() != 0;
    }
    if (const auto block = numbers_from_environment("FP64SIM_CPU_BLOCK", 3, 1)) {
      const auto size = [&](int axis) {
        return static_cast<int>(std::min<Index>(block->at(axis), sum_registers(cpu_target())));
      };
      forced_block_ = {size(kZ), size(kY), std::min(size(kX), sum_registers(cpu_target()) / size(kY))};
    }
  }

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return fmt::format("{}, {}", cpu_target().name, threads_in_words());
  }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const Pass> passes) override {
    std::vector<std::unique_ptr<Kernel>> kernels;
    for (const Pass& pass : passes) kernels.push_back(std::make_unique<CompiledPass>(pass));
    build(kernels, nullptr);
    return kernels;
  }

  void specialize(std::span<const std::unique_ptr<Kernel>> kernels, const Layout& layout) override {
    const bool is_forced = forced_block_ || forced_streaming_;
    if (layout.channel < kCellsWorthSpecializing && !is_forced) return;
    try {
      build(kernels, &layout);
    } catch (const MachineError&) {
      if (is_forced) throw;
      log::notice("using the general kernels, which are slower: those for this grid could not be compiled");
    }
  }

  int sweep_depth(const StepProfile& step) const override { return choose_depth(step, caches_); }

  void run(const Layout& layout, std::span<const Task> tasks) override {
    if (tasks.empty()) return;
    const Chain chain(layout, tasks);
    Index channels = 0;
    for (const auto& buffer : chain.channels) channels += buffer.second;
    const Tiling tiling = forced_tiling_.value_or(
        choose_tiling(layout.block.extent(), chain.reach, channels, threads(), caches_));

    const Reuse reuse_in_tiles = chain.passes < kPassesThatKeepCellsNear ? Reuse::little : Reuse::much;

    std::vector<std::vector<Total>> totals(tasks.size());  // for each task, thread after thread
    for (std::size_t i = 0; i < tasks.size(); ++i) {
      if (const auto* launch = std::get_if<Launch>(&tasks[i]))
        totals[i].resize(launch->kernel->pass.accumulations.size() * threads());
    }
    run_tiled(chain.tasks, layout, tiling, threads(),
              [&](int thread, std::size_t task, const Box& cells, bool is_alone) {
                const std::size_t count = totals[task].size() / threads();
                const Overloaded run_part{[&](const Launch& launch) {
                                            call(launch, layout, cells,
                                                 is_alone ? Reuse::none : reuse_in_tiles,
                                                 std::span(totals[task]).subspan(thread * count, count));
                                          },
                                          [&](const auto& points) { run_points(points, layout, cells); }};
                std::visit(run_part, tasks[task]);
              });
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      for (std::size_t i = 0; i < totals[task].size(); ++i) {
        std::get<Launch>(tasks[task])
            .scalars.totals[i % (totals[task].size() / threads())]
            .merge(totals[task][i]);
      }
    }
  }

 private:
  // A convolution is bound by arithmetic, and a wall is too small.
  bool may_stream(const Pass& pass, const Layout& layout) const {
    if (pass.wall || !pass.convolutions.empty() || layout.row % Layout::kAlignment != 0) return false;
    Index bytes = 0;
    for (const Footprint& use : footprints(pass)) bytes += 8 * use.channels * layout.channel;
    return forced_streaming_.value_or(bytes > 4 * caches_.far * threads());
  }

  void build(std::span<const std::unique_ptr<Kernel>> kernels, const Layout* layout) const {
    std::vector<KernelChoice> choices;
    for (const auto& kernel : kernels) {
      const bool is_plain = layout == nullptr && kernel->pass.convolutions.empty();
      const RegisterBlock best = forced_block_.value_or(choose_register_block(kernel->pass, cpu_target()));
      choices.push_back({kernel->pass, is_plain ? RegisterBlock{} : best,
                         layout != nullptr && may_stream(kernel->pass, *layout)});
    }
    const HostLibrary library(cpu_source(choices, layout));
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      auto& kernel = static_cast<CompiledPass&>(*kernels[i]);
      kernel.function = reinterpret_cast<CpuKernel>(library.symbol(kernel_name(i)));
      kernel.library = library;
    }
  }

  static void call(const Launch& launch, const Layout& layout, const Box& cells, Reuse reuse,
                   std::span<Total> totals) {
    const CompiledPass& kernel = compiled(launch);
    const Index3& first = layout.block.lo;
    const CpuArguments arguments{launch.buffers.data(),
                                 launch.uniforms.data(),
                                 kernel.tables.data(),
                                 totals.data(),
                                 add_to_total,
                                 layout.row,
                                 layout.plane,
                                 layout.channel,
                                 {first[kZ], first[kY], first[kX]},
                                 {layout.shape[kZ], layout.shape[kY], layout.shape[kX]},
                                 reuse};
    kernel.function(arguments,
                    {{cells.lo[kZ], cells.lo[kY], cells.lo[kX]}, {cells.hi[kZ], cells.hi[kY], cells.hi[kX]}});
    for (Total& total : totals) total.carry();  // a tile has far fewer than 2^31 terms
  }

  std::optional<Tiling> forced_tiling_;
  std::optional<RegisterBlock> forced_block_;
  std::optional<bool> forced_streaming_;
  CacheSizes caches_ = cache_sizes();
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int threads) { return std::make_unique<CpuBackend>(threads); }

}  // namespace fp64sim
