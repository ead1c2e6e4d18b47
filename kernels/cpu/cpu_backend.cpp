#include "kernels/cpu/cpu_backend.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <string_view>
#include <utility>

#include "engine/backend/task_timer.hpp"
#include "engine/core/environment.hpp"
#include "engine/core/error.hpp"
#include "engine/core/log.hpp"
#include "engine/core/overloaded.hpp"
#include "engine/plan/storage_order.hpp"
#include "kernels/cpu/cache_model.hpp"
#include "kernels/cpu/compiled_pass.hpp"
#include "kernels/cpu/cpu_correlation.hpp"
#include "kernels/cpu/cpu_fourier.hpp"
#include "kernels/cpu/cpu_profile.hpp"
#include "kernels/cpu/cpu_transfer.hpp"
#include "kernels/reference/host_backend.hpp"

namespace fp64sim {
namespace {

// A smaller block begins with general kernels, which serve other grids too.
constexpr Index kCellsToTuneAtOnce = 1 << 20, kShortestTunedRow = 16;
// In instructions for single cells: what a thread must have to do to be worth waking, and worth waiting for.
constexpr Index kWorkInASweep = 400'000, kWorkInAPass = 60'000;
constexpr double kWorkOfATransfer = 4;
// Rows that kernels wrap: a lane goes round at most once, and a tile takes a whole row.
constexpr Index kShortestWrapped = 32, kLongestWrapped = 2048, kFurthestWrapped = 8;

const CompiledPass& compiled(const Launch& launch) {
  return static_cast<const CompiledPass&>(*launch.kernel);
}

// Extends a box that ends in the halo to whole vectors, which are quicker than parts. Nothing needs what the
// further cells held.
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

// A layout under both of its names for the axes.
struct Frame {
  const Layout& layout;
  Layout stored = layout.as_stored();

  Box box_of(const Launch& launch) const {
    const Box box = permuted(launch.box, layout.order);
    return launch.kernel->pass.wall || launch.keeps_halo ? box : in_whole_vectors(box, stored);
  }
  Box box_of(const GridTransfer&) const { return stored.block; }
  Box box_of(const auto& points) const { return permuted(points.list->bounds, layout.order); }

  void run(const Launch& launch, const CompiledPass::Part& part, Total* totals) const {
    compiled(launch).run(launch, stored, part, totals == nullptr ? launch.scalars.totals : totals);
  }
  void run(const GridTransfer& transfer, const CompiledPass::Part& part, Total*) const {
    run_transfer(transfer, layout, part.cells);
  }
  void run(const auto& points, const CompiledPass::Part& part, Total*) const {
    run_points(points, layout, permuted(part.cells, inverse(layout.order)));
  }
};

constexpr Index kRoundsOfADeepSweep = 4;

struct BufferUse {
  const double* cells;
  double channels;
  Index first_pass;
  Index last_pass;
  double in_parts = 0;  // the channels that the parts of the last pass use, by their share of the block
};

struct SweepSize : SweepProfile {
  SweepSize(std::span<const Task> tasks, const Layout& layout) {
    thread_local std::vector<BufferUse> buffers;
    buffers.clear();
    const Kernel* first = nullptr;
    Index rounds = 0;       // of the first kernel
    Index3 reach_before{};  // the present pass, all of whose parts count as one
    for (const Task& task : tasks) {
      const auto* launch = std::get_if<Launch>(&task);
      if (launch != nullptr && launch->kernel->pass.wall) ++walls;
      if (launch == nullptr || launch->kernel->pass.wall) continue;
      const CompiledPass& pass = compiled(*launch);
      work += static_cast<double>(launch->box.cells()) * static_cast<double>(pass.work);
      if (launch->part.value_or(0) == 0) {
        if (passes++ == 0) first = launch->kernel;
        if (launch->kernel == first) ++rounds;
        reach_before = reach;
      }
      const double share =
          static_cast<double>(launch->box.cells()) / static_cast<double>(layout.block.cells());
      block_planes = std::lcm(block_planes, pass.block_planes);
      block_rows = std::lcm(block_rows, pass.block_rows);
      reads_cells_once &= pass.reads_cells_once;
      for (std::size_t i = 0; i < launch->buffers.size(); ++i) {
        const Footprint& use = pass.uses[i];
        if (use.channels == 0) continue;
        reach = max_each(reach, reach_before + use.reach);
        auto known = std::ranges::find(buffers, launch->buffers[i], &BufferUse::cells);
        if (known == buffers.end()) known = buffers.insert(known, {launch->buffers[i], 0, passes, passes});
        known->in_parts = (known->last_pass == passes ? known->in_parts : 0) +
                          share * (use.channels - pass.first_channels[i]);
        known->channels = std::max<double>(
            known->channels, launch->part ? std::min<double>(known->in_parts, use.channels) : use.channels);
        known->last_pass = passes;
      }
    }
    // The buffers of a gradient's tape each serve one step of many, and so can share a place in the cache.
    double all = 0, passing = 0;
    for (const BufferUse& buffer : buffers) {
      all += buffer.channels;
      if (rounds >= kRoundsOfADeepSweep && rounds * (buffer.last_pass - buffer.first_pass) < passes)
        passing += buffer.channels;
    }
    all_channels = std::llround(std::ceil(all));
    channels =
        std::llround(std::ceil(all - passing + (passing > 0 ? passing / static_cast<double>(rounds) : 0)));
  }

  int threads_worth_using(int most) const {
    const double threads = work / static_cast<double>(std::max(kWorkInASweep, passes * kWorkInAPass));
    return static_cast<int>(std::clamp<double>(threads, 1, most));
  }

  double work = 0;
};

TiledTask describe(const Task& task, const Frame& frame) {
  const Overloaded describe_kind{
      [&](const Launch& launch) {
        TiledTask tiled{frame.box_of(launch), {}, compiled(launch).wall_axis};
        tiled.uses.reserve(launch.buffers.size());
        tiled.is_part = launch.part.has_value();
        for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
          const Footprint& use = compiled(launch).uses[i];
          if (use.channels > 0)
            tiled.uses.push_back(
                {launch.buffers[i], use, launch.part ? compiled(launch).first_channels[i] : 0});
        }
        return tiled;
      },
      [&](const GridTransfer& transfer) {
        const Footprint use = footprint_of(transfer, frame.layout.order);
        return TiledTask{frame.box_of(transfer), {{transfer.buffer, use}}, {}};
      },
      [&](const auto& points) {
        const Footprint use{.read = true, .written = std::holds_alternative<Inject>(task)};
        return TiledTask{frame.box_of(points), {{points.buffer, use}}, {}};
      }};
  return std::visit(describe_kind, task);
}

class CpuBackend : public HostBackend {
 public:
  CpuBackend(int threads, Compiling compiling) : HostBackend(threads), compiling_(compiling) {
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
    read_forced_kernels();
  }

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return fmt::format("{}, {}", cpu_target().name, threads_in_words());
  }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const Pass> passes) override {
    return make_kernels(passes, nullptr);
  }
  std::vector<std::unique_ptr<Kernel>> compile_for(std::span<const Pass> passes,
                                                   const Layout& layout) override {
    return make_kernels(passes, &layout);
  }

  StorageOrder storage_order(const Index3& shape) const override { return order_with_long_rows(shape); }

  bool can_wrap_rows(std::span<const Pass> passes, const StepProfile& step) const override {
    const auto fits = [](const Pass& pass) {
      return pass.convolutions.empty() && std::ranges::max(reach_of(pass)) <= kFurthestWrapped;
    };
    return TilingAxes(step.block).across != kX && step.block[kX] >= kShortestWrapped &&
           step.block[kX] <= kLongestWrapped && std::ranges::all_of(passes, fits);
  }

  bool takes_transfers() const override { return true; }

  int sweep_depth(const StepProfile& step) const override { return choose_depth(step, caches_); }

  void run(const Layout& layout, std::span<const Task> tasks) override {
    CompiledPass::prepare(tasks, layout, threads());
    const InterpreterTimer interpreting(tasks, [](const Launch& launch) {
      return !launch.kernel->pass.wall && compiled(launch).is_interpreted();
    });
    const auto runs_apart = [](const Task& task) {
      const auto* launch = std::get_if<Launch>(&task);
      return launch != nullptr && (compiled(*launch).layer || compiled(*launch).kept_axis);
    };
    for (auto next = tasks.begin(); next != tasks.end(); ++next) {
      const auto first = std::exchange(next, std::find_if(next, tasks.end(), runs_apart));
      if (first != next) run_together(layout, {first, next});
      if (next == tasks.end()) break;
      const Launch& launch = std::get<Launch>(*next);
      const timings::Scope timed(launch.account);
      if (const auto& layer = compiled(launch).layer) {
        layer->run(layout, launch, threads());
      } else {
        run_keeping_axis(launch, layout.as_stored(), permuted(launch.box, layout.order),
                         SweepSize({next, 1}, layout).threads_worth_using(threads()));
      }
    }
  }

  void transform(const FourierLines& lines) override { transform_on_cpu(lines, threads()); }
  void transform_real(const RealLines& lines) override { transform_on_cpu(lines, threads()); }

  std::unique_ptr<CorrelationKernel> compile_correlation(const TiledCorrelation& correlation) override {
    if (correlation.box.strides[2] != 1) return HostBackend::compile_correlation(correlation);
    return std::make_unique<CpuCorrelation>(correlation, threads());
  }

 private:
  void run_together(const Layout& layout, std::span<const Task> tasks) {
    const Frame frame{layout};
    SweepSize size(tasks, layout);
    for (const Task& task : tasks) {
      if (std::holds_alternative<GridTransfer>(task))
        size.work += kWorkOfATransfer * static_cast<double>(layout.block.cells());
    }
    const int team = forced_tiling_ ? threads() : size.threads_worth_using(threads());
    const bool fits_caches =
        !forced_tiling_ && is_best_in_slabs(frame.stored.block.extent(), size, team, caches_);
    if (fits_caches && team == 1) {
      run_each_task(tasks, [&](const auto& each) { frame.run(each, {frame.box_of(each)}, nullptr); });
      return;
    }

    std::vector<TiledTask> tiled;
    tiled.reserve(tasks.size());
    std::vector<std::vector<Total>> totals(tasks.size());  // for each task, thread after thread
    for (const Task& task : tasks) {
      if (const auto* launch = std::get_if<Launch>(&task))
        totals[tiled.size()].resize(launch->kernel->pass.accumulations.size() * team);
      tiled.push_back(describe(task, frame));
    }
    PartTimer timer(tasks, team);
    const RunPart run_part = [&](const TaskPart& part) {
      const PartTimer::Part timed(timer, part.thread, part.task);
      Total* own_totals = totals[part.task].data() + totals[part.task].size() / team * part.thread;
      std::visit(
          [&](const auto& each) {
            frame.run(each, {part.cells, part.is_alone, part.ahead}, own_totals);
          },
          tasks[part.task]);
    };
    if (fits_caches) {
      run_in_slabs(tiled, frame.stored, team, run_part);
    } else {
      const Tiling tiling =
          forced_tiling_.value_or(choose_tiling(frame.stored.block.extent(), size, team, caches_));
      run_tiled(tiled, frame.stored, tiling, team, run_part);
    }
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      for (std::size_t i = 0; i < totals[task].size(); ++i)
        std::get<Launch>(tasks[task]).scalars.totals[i % (totals[task].size() / team)].merge(totals[task][i]);
    }
  }

  static RegisterBlock strip_for(const Piece& piece, bool is_tuned) {
    return choose_strip(piece.pass, piece.table_axes == kArrayOrder, is_tuned, cpu_target());
  }

  bool is_schedule_forced() const { return forced_block_ || forced_streaming_; }

  void read_forced_kernels() {
    const char* variable = std::getenv("FP64SIM_KERNELS");
    const std::string_view asked = variable == nullptr ? "" : variable;
    if (asked == "interpreted") {
      only_interprets_ = true;
    } else if (asked == "tuned" || is_schedule_forced()) {
      compiling_ = Compiling::tuned_first;
    } else if (asked == "compiled") {
      compiling_ = std::max(compiling_, Compiling::first);
    } else if (!asked.empty()) {
      throw ConfigError(fmt::format("FP64SIM_KERNELS is '{}'", asked),
                        "set it to interpreted, compiled or tuned, or leave it unset");
    }
  }

  // On a small block, only a register block repays a second kernel.
  std::optional<KernelChoice> tuned_if_worthwhile(const Piece& piece, const Layout& layout) const {
    if (layout.channel >= kCellsToTuneAtOnce || is_schedule_forced()) return tuned(piece, layout);
    if (compiling_ == Compiling::first || layout.block.extent()[layout.order[kX]] < kShortestTunedRow)
      return std::nullopt;
    const std::optional<KernelChoice> choice = tuned(piece, layout);
    return choice && (choice->block.cells() > 1 || compiling_ == Compiling::tuned_first) ? choice
                                                                                         : std::nullopt;
  }

  std::vector<std::unique_ptr<Kernel>> make_kernels(std::span<const Pass> passes,
                                                    const Layout* layout) const {
    const auto functions = std::make_shared<PlanFunctions>(layout);
    functions->skips_general = layout != nullptr && layout->channel >= kCellsToTuneAtOnce;
    std::vector<std::unique_ptr<Kernel>> kernels;
    for (const Pass& pass : passes) {
      auto kernel = std::make_unique<CompiledPass>(pass, layout != nullptr ? layout->order : kArrayOrder,
                                                   layout != nullptr && layout->wraps_rows, functions);
      if (!only_interprets_) {
        kernel->add_general([](const Piece& piece) {
          return piece.pass.convolutions.empty() ? RegisterBlock{} : strip_for(piece, false);
        });
        if (layout != nullptr)
          kernel->add_tuned([&](const Piece& piece) { return tuned_if_worthwhile(piece, *layout); });
      }
      kernels.push_back(std::move(kernel));
    }
    if (only_interprets_) return kernels;
    functions->general.load_from_cache();
    functions->tuned.load_from_cache();
    if (compiling_ >= Compiling::first) compile_all(*functions);
    if (compiling_ != Compiling::when_it_pays) return kernels;
    if (std::ranges::any_of(
            kernels, [](const auto& each) { return static_cast<CompiledPass&>(*each).is_interpreted(); }))
      functions->general.require_compiler();
    functions->general.compile_when_it_pays();
    functions->tuned.compile_when_it_pays();
    return kernels;
  }

  // The general kernels too, since they serve other splits from the cache where there is no compiler.
  void compile_all(PlanFunctions& functions) const {
    functions.general.compile_all();
    try {
      functions.tuned.compile_all();
    } catch (const MachineError&) {
      if (compiling_ == Compiling::tuned_first) throw;
      log::notice("using the general kernels, which are slower: those for this grid could not be compiled");
    }
  }

  // None where the general kernel is as good: for a wall, or a piece that reads nothing.
  std::optional<KernelChoice> tuned(const Piece& piece, const Layout& layout) const {
    const Pass& pass = piece.pass;
    const std::vector<Footprint> uses = footprints(pass);
    if (pass.wall || pass.has_own_layout || std::ranges::none_of(uses, &Footprint::read)) return std::nullopt;
    if (!pass.convolutions.empty())
      return KernelChoice{.block = forced_block_.value_or(strip_for(piece, true)), .is_tuned = true};
    Index bytes = 0;
    for (const Footprint& use : uses) bytes += 8 * use.channels * layout.channel;
    const bool is_large = forced_streaming_.value_or(bytes > caches_.beyond_all);
    return KernelChoice{forced_block_.value_or(choose_register_block(
                            pass, permuted(layout.block.extent(), layout.order), cpu_target())),
                        is_large && layout.row % Layout::kAlignment == 0, layout.wraps_rows, true};
  }

  Compiling compiling_;
  bool only_interprets_ = false;
  std::optional<Tiling> forced_tiling_;
  std::optional<RegisterBlock> forced_block_;
  std::optional<bool> forced_streaming_;
  CacheSizes caches_ = cache_sizes(threads());
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int threads, Compiling compiling) {
  return std::make_unique<CpuBackend>(threads, compiling);
}

}  // namespace fp64sim
