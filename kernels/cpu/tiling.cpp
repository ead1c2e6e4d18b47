#include "kernels/cpu/tiling.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <map>
#include <thread>

#include "engine/core/float_mode.hpp"

namespace fp64sim {
namespace {

constexpr Index kFar = std::numeric_limits<Index>::max() / 4;
constexpr Index kCellsWorthThreads = 2048;
constexpr Index kThin = 12;  // an axis shorter than this is not cut into tiles or bands
constexpr Index kShortRow = 64;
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
    for (const auto& [buffer, use, first_channel] : task.uses) {
      const Frontier& frontier = frontiers[buffer];
      if (frontier.written) lag = max_each(lag, *frontier.written + use.reach);
      if (use.written) lag = max_each(lag, frontier.read);
    }
    for (const auto& [buffer, use, first_channel] : task.uses) {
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

// Where a cut at `place` falls among the cells.
Index cut_at(Index place, const Box& places, int axis) {
  return place <= places.lo[axis] ? -kFar : (place >= places.hi[axis] ? kFar : place);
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
      if (tile[axis] >= layout.block.extent()[axis] || (axis == kX && layout.wraps_rows))
        tile_[axis] = last + 1 - first;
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
        return cut_at(first_[axis] + tile * tile_[axis] - lags_[task][axis], places_, axis);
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
  std::atomic<Index> done{0};  // tiles along the marching axis, or a slab's tasks

  void wait_past(Index number) const {
    for (int spins = 0; done.load(std::memory_order_acquire) <= number; ++spins) {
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
#pragma omp parallel num_threads(threads) if (tasks[task].box.cells() > kCellsWorthThreads)
    {
      const DefaultFloatMode mode;
#pragma omp for collapse(3) schedule(static) nowait
      for (Index x = 0; x < count[kX]; ++x) {
        for (Index y = 0; y < count[kY]; ++y) {
          for (Index z = 0; z < count[kZ]; ++z) {
            const Box cells = grid.part(0, Box{{}, {1, 1, 1}}.shifted({z, y, x}));
            if (!cells.empty()) run({omp_get_thread_num(), task, cells, true});
          }
        }
      }
    }
  }
}

bool is_pass(const TiledTask& task, const Layout& layout) {
  if (task.is_part) return 2 * task.box.extent()[kX] > layout.block.extent()[kX];
  return !task.wall_axis && 2 * task.box.cells() > layout.block.cells();
}

// No hardware prefetcher follows short rows, and a kernel would wait for their lines one after another.
void fetch_short_rows(const TiledTask& task, const Box& cells, const Layout& layout) {
  for (const auto& [buffer, use, first_channel] : task.uses) {
    const Box rows = cells.shifted({use.reach[kZ], use.reach[kY], 0});
    const Index first = (rows.lo[kX] - layout.block.lo[kX] - use.reach[kX]) & -Layout::kAlignment;
    const Index end = rows.hi[kX] - layout.block.lo[kX] + use.reach[kX];
    for (int channel = first_channel; channel < use.channels; ++channel) {
      for (Index z = rows.lo[kZ]; z < rows.hi[kZ]; ++z) {
        const double* row =
            buffer + channel * layout.channel + layout.offset({z, rows.lo[kY], layout.block.lo[kX]});
        for (Index y = rows.lo[kY]; y < rows.hi[kY]; ++y, row += layout.row) {
          for (Index x = first; x < end; x += Layout::kAlignment) __builtin_prefetch(row + x, 0, 2);
          asm volatile("");  // or GCC drops a loop that only prefetches
        }
      }
    }
  }
}

// A tile's first use of each buffer waits for memory, and its other tasks find it in the cache. So those rows
// are fetched a tile early, spread over all the passes of the tile before.
class Prefetcher {
 public:
  Prefetcher(std::span<const TiledTask> tasks, const Layout& layout, const TileGrid& grid)
      : layout_(layout), grid_(grid) {
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      const Box& box = tasks[task].box;
      for (const TiledTask::Use& use : tasks[task].uses) {
        const auto has_fetched = [&](const auto& earlier) {
          return earlier.second.buffer == use.buffer &&
                 (!tasks[task].is_part || 2 * intersect(tasks[earlier.first].box, box).cells() > box.cells());
        };
        if (is_pass(tasks[task], layout) && std::ranges::none_of(first_uses_, has_fetched))
          first_uses_.emplace_back(task, use);
      }
    }
  }

  void list_rows(const Box& tile, const Box& next, std::vector<const double*>& rows) const {
    rows.clear();
    for (const auto& [task, use] : first_uses_) {
      const Index3& reach = use.footprint.reach;
      const Box cells = grid_.part(task, next).shifted({reach[kZ], reach[kY], 0});
      if (cells.empty()) continue;
      const Index x = layout_.block.lo[kX] + cells.lo[kX] -
                      grid_.part(task, next.with_range(kX, tile.lo[kX], tile.hi[kX])).lo[kX];
      for (Index z = cells.lo[kZ]; z < cells.hi[kZ]; ++z) {
        for (Index y = cells.lo[kY]; y < cells.hi[kY]; ++y) {
          for (int channel = use.first_channel; channel < use.footprint.channels; ++channel)
            rows.push_back(use.buffer + channel * layout_.channel + layout_.offset({z, y, x}));
        }
      }
    }
  }

 private:
  const Layout& layout_;
  const TileGrid& grid_;
  std::vector<std::pair<std::size_t, TiledTask::Use>> first_uses_;
};

// For each task, how many of the tasks before it the other slabs must have finished: up to the last that
// wrote what it reads across a cut, or read across a cut what it writes.
std::vector<Index> find_waits(std::span<const TiledTask> tasks, int axis) {
  struct Last {
    Index written = 0;
    Index read_across = 0;
  };
  std::map<const double*, Last> last_uses;
  std::vector<Index> waits(tasks.size());
  for (Index task = 0; task < std::ssize(tasks); ++task) {
    for (const auto& [buffer, use, first_channel] : tasks[task].uses) {
      Last& last = last_uses[buffer];
      if (use.written) waits[task] = std::max(waits[task], last.read_across);
      if (use.reach[axis] > 0) waits[task] = std::max(waits[task], last.written);
      if (use.written) last.written = task + 1;
      if (use.reach[axis] > 0) last.read_across = task + 1;
    }
  }
  return waits;
}

}  // namespace

TilingAxes::TilingAxes(const Index3& extent)
    : march(extent[kZ] >= kThin || extent[kZ] > extent[kY] ? kZ : kY),
      across(extent[kZ] >= kThin && extent[kY] >= kThin ? kY : kX) {}

void run_in_slabs(std::span<const TiledTask> tasks, const Layout& layout, int threads, const RunPart& run) {
  const Index3 extent = layout.block.extent();
  int axis = extent[kZ] >= std::min<Index>(4 * threads, extent[kY]) ? kZ : kY;
  if (extent[axis] < 2 * threads && !layout.wraps_rows) axis = kX;
  const Index granule = axis == kX ? Layout::kAlignment : 1;
  const Box places = find_places(tasks, layout.shape);
  const std::vector<Index> waits = find_waits(tasks, axis);
  std::vector<Progress> progress(threads);

#pragma omp parallel num_threads(threads)
  {
    const DefaultFloatMode mode;
    const int thread = omp_get_thread_num();
    const int team = omp_get_num_threads();
    const auto cut = [&](int slab) {
      if (slab == 0 || slab == team) return slab == 0 ? -kFar : kFar;
      return cut_at(layout.block.lo[axis] + extent[axis] * slab / team / granule * granule, places, axis);
    };
    const Box slab =
        Box{{-kFar, -kFar, -kFar}, {kFar, kFar, kFar}}.with_range(axis, cut(thread), cut(thread + 1));
    Index awaited = 0;
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      const Box cells = intersect(tasks[task].box, slab);
      if (waits[task] > awaited && !cells.empty()) {
        awaited = waits[task];
        progress[thread].done.store(static_cast<Index>(task), std::memory_order_release);
        for (int other = 0; other < team; ++other) progress[other].wait_past(awaited - 1);
      }
      if (!cells.empty()) run({thread, task, cells});
    }
    progress[thread].done.store(kFar, std::memory_order_release);
  }
}

void run_tiled(std::span<const TiledTask> tasks, const Layout& layout, const Tiling& tiling, int threads,
               const RunPart& run) {
  const TileGrid grid(tasks, layout, tiling.tile);
  const Box all{{}, grid.count()};
  const TilingAxes axes(layout.block.extent());
  const Index tiles_across = all.hi[axes.across];
  const Index bands = std::min(round_up(ceil_div(tiles_across, tiling.band), threads), tiles_across);

  // Skewing needs two passes to gain anything, and enough tiles that the threads do not mostly wait for each
  // other.
  const auto passes =
      std::ranges::count_if(tasks, [&](const TiledTask& task) { return is_pass(task, layout); });
  const Index fronts = all.hi[axes.march];
  const Index turns =
      std::max(ceil_div(bands, threads) * fronts + std::min<Index>(bands, threads) - 1, bands + fronts - 1);
  if (passes < 2 || 5 * bands * fronts < 3 * turns * threads) {
    return run_in_turn(tasks, layout, tiling.tile, threads, run);
  }

  const Prefetcher prefetcher(tasks, layout, grid);
  std::vector<Progress> progress(bands);
  std::atomic<Index> next_band{0};

#pragma omp parallel num_threads(threads) if (bands > 1)
  for (Index band = next_band++; band < bands; band = next_band++) {
    const DefaultFloatMode mode;
    const Box tiles =
        all.with_range(axes.across, band * tiles_across / bands, (band + 1) * tiles_across / bands);
    std::vector<std::size_t> present;
    for (std::size_t task = 0; task < tasks.size(); ++task) {
      if (!grid.part(task, tiles).empty()) present.push_back(task);
    }
    const std::vector<Box> first_front = slabs(tiles.with_range(axes.march, 0, 1), 1);
    const auto tile_at = [&](Index number) {
      const Index front = number / std::ssize(first_front);
      return first_front[number % first_front.size()].with_range(axes.march, front, front + 1);
    };
    std::vector<const double*> rows;
    std::vector<std::pair<std::size_t, Box>> in_tile;
    for (Index front = 0, number = 0; front < fronts; ++front) {
      if (band > 0) progress[band - 1].wait_past(front);
      for (; number < (front + 1) * std::ssize(first_front); ++number) {
        const Box tile = tile_at(number);
        prefetcher.list_rows(tile, tile_at(number + 1), rows);
        std::span<const double* const> ahead = rows;
        Index passes_left = 0;
        in_tile.clear();
        for (const std::size_t task : present) {
          const Box cells = grid.part(task, tile);
          if (cells.empty()) continue;
          in_tile.emplace_back(task, cells);
          if (is_pass(tasks[task], layout)) ++passes_left;
        }
        for (const auto& [task, cells] : in_tile) {
          const Index share = is_pass(tasks[task], layout) ? ceil_div(std::ssize(ahead), passes_left--) : 0;
          if (tasks[task].is_part && cells.extent()[kX] <= kShortRow)
            fetch_short_rows(tasks[task], cells, layout);
          run({omp_get_thread_num(), task, cells, false, ahead.first(share)});
          ahead = ahead.subspan(share);
        }
      }
      progress[band].done.store(front + 1, std::memory_order_release);
    }
  }
}

}  // namespace fp64sim
