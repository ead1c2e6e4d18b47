#include "kernels/cpu/tiling.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <map>
#include <thread>

namespace fp64sim {
namespace {

constexpr Index kFar = std::numeric_limits<Index>::max() / 4;
constexpr Index kCellsWorthThreads = 2048;
constexpr int kSpinsBeforeYielding = 2000;

// A task lags a buffer's last writer by what it reads, and the buffer's readers by what they read.
std::vector<Index3> find_lags(std::span<const TiledTask> tasks) {
  struct Frontier {
    std::optional<Index3> written;
    Index3 read{};
  };
  std::map<const double*, Frontier> frontiers;
  std::vector<Index3> lags;
  for (const TiledTask& task : tasks) {
    Index3 lag{};
    for (const auto& [buffer, use] : task.uses) {
      const Frontier& frontier = frontiers[buffer];
      if (frontier.written) lag = max_each(lag, *frontier.written + use.reach);
      if (use.written) lag = max_each(lag, frontier.read);
    }
    for (const auto& [buffer, use] : task.uses) {
      Frontier& frontier = frontiers[buffer];
      if (use.written) frontier.written = lag;
      if (use.read) frontier.read = max_each(frontier.read, lag + use.reach);
    }
    lags.push_back(lag);
  }
  return lags;
}

// A wall pass reads as deep inside as it writes outside. So for every task, all the cells from there outwards
// count as lying at one place, the first or last of this box; a wall pass then has no reach.
Box find_places(std::span<const TiledTask> tasks, const Index3& shape) {
  Box places{{-kFar, -kFar, -kFar}, {kFar, kFar, kFar}};
  for (const TiledTask& task : tasks) {
    if (!task.wall_axis) continue;
    const int axis = *task.wall_axis;
    const Index depth = std::max(-task.box.lo[axis], task.box.hi[axis] - shape[axis]);
    places.lo[axis] = std::max(places.lo[axis], depth);
    places.hi[axis] = std::max(std::min(places.hi[axis], shape[axis] - depth), places.lo[axis] + 1);
  }
  return places;
}

class TileGrid {
 public:
  TileGrid(std::span<const TiledTask> tasks, const Layout& layout, const Index3& tile)
      : tasks_(tasks), lags_(find_lags(tasks)), places_(find_places(tasks, layout.shape)), tile_(tile) {
    for (int axis = 0; axis < 3; ++axis) {
      Index first = kFar;
      Index last = -kFar;
      const auto place = [&](Index cell) { return std::clamp(cell, places_.lo[axis], places_.hi[axis] - 1); };
      for (std::size_t i = 0; i < tasks.size(); ++i) {
        first = std::min(first, place(tasks[i].box.lo[axis]) + lags_[i][axis]);
        last = std::max(last, place(tasks[i].box.hi[axis] - 1) + lags_[i][axis]);
      }
      if (tile[axis] >= layout.block.extent()[axis]) tile_[axis] = last + 1 - first;
      first_[axis] = first;
      count_[axis] = ceil_div(last + 1 - first, tile_[axis]);
    }
  }

  const Index3& count() const { return count_; }

  // The cells of a task in the tiles of `tiles`.
  Box part(std::size_t task, const Box& tiles) const {
    Box cells = tasks_[task].box;
    for (int axis = 0; axis < 3; ++axis) {
      const auto edge = [&](Index tile) {
        const Index place = first_[axis] + tile * tile_[axis] - lags_[task][axis];
        return place <= places_.lo[axis] ? -kFar : (place >= places_.hi[axis] ? kFar : place);
      };
      cells.lo[axis] = std::max(cells.lo[axis], edge(tiles.lo[axis]));
      cells.hi[axis] = std::min(cells.hi[axis], edge(tiles.hi[axis]));
    }
    return cells;
  }

 private:
  std::span<const TiledTask> tasks_;
  std::vector<Index3> lags_;
  Box places_;
  Index3 tile_;
  Index3 first_{};
  Index3 count_{};
};

struct alignas(128) Progress {
  std::atomic<Index> done{0};  // tiles along the marching axis

  void wait_past(Index tile) const {
    for (int spins = 0; done.load(std::memory_order_acquire) <= tile; ++spins) {
      if (spins > kSpinsBeforeYielding) std::this_thread::yield();
    }
  }
};

void run_in_turn(std::span<const TiledTask> tasks, const Layout& layout, const Index3& tile, int threads,
                 const RunPart& run) {
  for (std::size_t task = 0; task < tasks.size(); ++task) {
    const TileGrid grid(tasks.subspan(task, 1), layout, tile);
    const Index3& count = grid.count();
    // Consecutive tiles lie along z, where they share the most input.
#pragma omp parallel for collapse(3) schedule(static) \
    num_threads(threads) if (tasks[task].box.cells() > kCellsWorthThreads)
    for (Index x = 0; x < count[kX]; ++x) {
      for (Index y = 0; y < count[kY]; ++y) {
        for (Index z = 0; z < count[kZ]; ++z) {
          const Box cells = grid.part(0, Box{{}, {1, 1, 1}}.shifted({z, y, x}));
          if (!cells.empty()) run(omp_get_thread_num(), task, cells, true);
        }
      }
    }
  }
}

}  // namespace

TilingAxes::TilingAxes(const Index3& extent)
    : march(extent[kZ] > 1 ? kZ : kY), across(extent[kZ] > 1 && extent[kY] > 1 ? kY : kX) {}

void run_tiled(std::span<const TiledTask> tasks, const Layout& layout, const Tiling& tiling, int threads,
               const RunPart& run) {
  const TileGrid grid(tasks, layout, tiling.tile);
  const Box all{{}, grid.count()};
  const TilingAxes axes(layout.block.extent());
  const Index tiles_across = all.hi[axes.across];
  const Index bands = std::min(round_up(ceil_div(tiles_across, tiling.band), threads), tiles_across);

  // Skewing needs two passes to gain anything, and enough tiles that the threads do not mostly wait for each
  // other.
  const auto is_pass = [&](const TiledTask& task) {
    return !task.wall_axis && 2 * task.box.cells() > layout.block.cells();
  };
  const Index fronts = all.hi[axes.march];
  const Index turns =
      std::max(ceil_div(bands, threads) * fronts + std::min<Index>(bands, threads) - 1, bands + fronts - 1);
  if (std::count_if(tasks.begin(), tasks.end(), is_pass) < 2 || 5 * bands * fronts < 3 * turns * threads) {
    return run_in_turn(tasks, layout, tiling.tile, threads, run);
  }

  std::vector<Progress> progress(bands);
  std::atomic<Index> next_band{0};

#pragma omp parallel num_threads(threads) if (bands > 1)
  for (Index band = next_band++; band < bands; band = next_band++) {
    const Box tiles =
        all.with_range(axes.across, band * tiles_across / bands, (band + 1) * tiles_across / bands);
    std::vector<std::size_t> present;
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      if (!grid.part(task, tiles).empty()) present.push_back(task);
    }
    for (Index front = 0; front < fronts; ++front) {
      if (band > 0) progress[band - 1].wait_past(front);
      for (const Box& tile : slabs(tiles.with_range(axes.march, front, front + 1), 1)) {
        for (const std::size_t task : present) {
          if (const Box cells = grid.part(task, tile); !cells.empty())
            run(omp_get_thread_num(), task, cells, false);
        }
      }
      progress[band].done.store(front + 1, std::memory_order_release);
    }
  }
}

}  // namespace fp64sim
