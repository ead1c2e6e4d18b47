#include "kernels/cpu/cpu_backend.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/backend/task_timer.hpp"
#include "engine/core/environment.hpp"
#include "engine/core/overloaded.hpp"
#include "engine/plan/storage_order.hpp"
#include "kernels/cpu/cache_model.hpp"
#include "kernels/cpu/compiled_pass.hpp"
#include "kernels/cpu/cpu_correlation.hpp"
#include "kernels/cpu/cpu_fourier.hpp"
#include "kernels/cpu/cpu_profile.hpp"
#include "kernels/cpu/cpu_transfer.hpp"
#include "kernels/cpu/kernel_maker.hpp"
#include "kernels/cpu/sweep_size.hpp"
#include "kernels/reference/host_backend.hpp"

namespace fp64sim {
namespace {

// Rows that kernels wrap: a lane goes round at most once, and a tile takes a whole row.
constexpr Index kShortestWrapped = 32, kLongestWrapped = 2048, kFurthestWrapped = 8;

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
  CpuBackend(int threads, Compiling compiling) : HostBackend(threads), maker_(compiling, caches_.beyond_all) {
    if (const auto tile = numbers_from_environment("FP64SIM_CPU_TILE", 4, 1)) {
      forced_tiling_ = {{tile->at(kZ), tile->at(kY), tile->at(kX)}, tile->back()};
    }
  }

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return fmt::format("{}, {}", cpu_target().name, threads_in_words());
  }

  std::vector<std::unique_ptr<Kernel>> compile(std::span<const Pass> passes) override {
    return maker_.make(passes, nullptr);
  }
  std::vector<std::unique_ptr<Kernel>> compile_for(std::span<const Pass> passes,
                                                   const Layout& layout) override {
    return maker_.make(passes, &layout);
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
    const SweepSize size(tasks, layout);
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

  std::optional<Tiling> forced_tiling_;
  CacheSizes caches_ = cache_sizes(threads());
  KernelMaker maker_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int threads, Compiling compiling) {
  return std::make_unique<CpuBackend>(threads, compiling);
}

}  // namespace fp64sim
