// Runs a sweep's tasks tile by tile, so that a cell goes through all of them while it is in the cache.
//
// Tiles are skewed: each task lags behind the ones that it depends on by their reach, along every axis. Then
// a tile needs only tiles with lower coordinates, nothing is computed twice, and the usual two buffers are
// enough. Threads take bands of tiles across one axis, and each marches along another just behind the band
// before. A block that fits in the threads' own caches is not tiled: each thread keeps one slab of it.
//
// Here z, y and x are the axes in storage order.
#pragma once

#include <functional>
#include <span>

#include "engine/backend/backend.hpp"

namespace fp64sim {

struct Tiling {
  Index3 tile{};
  Index band = 1;  // tiles
};

// The axis to march along and the one that bands are cut across, for a block of this extent.
struct TilingAxes {
  explicit TilingAxes(const Index3& extent);
  int march;
  int across;
};

struct TiledTask {
  Box box;
  struct Use {
    const double* buffer;
    Footprint footprint;
    int first_channel = 0;  // a part may leave out those before
  };
  std::vector<Use> uses;
  std::optional<int> wall_axis;
  bool is_part = false;  // of a pass over the block
};

struct TaskPart {
  int thread;
  std::size_t task;
  Box cells;
  bool is_alone = false;  // no other pass works on these cells while they are in the cache
  // Rows that the next tile will need from memory, each at the x of this one.
  std::span<const double* const> ahead{};
};
using RunPart = std::function<void(const TaskPart&)>;

// Both run the parts of all tasks in an order that gives the result of one whole task after another.
void run_tiled(std::span<const TiledTask> tasks, const Layout& layout, const Tiling& tiling, int threads,
               const RunPart& run);
void run_in_slabs(std::span<const TiledTask> tasks, const Layout& layout, int threads, const RunPart& run);

}  // namespace fp64sim
