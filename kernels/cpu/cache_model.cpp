#include "kernels/cpu/cache_model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <fstream>

#include "engine/plan/cost.hpp"
#include "kernels/codegen/pieces.hpp"
#include "kernels/cpu/source/register_block.hpp"

namespace fp64sim {
namespace {

constexpr Index kDeepest = 16;
constexpr Index kShortestRow = 512;   // below this, the partial vectors at a row's ends begin to count
constexpr Index kNarrowestBand = 32;  // below this, so do the rows that come from another core
constexpr Index kWideEnoughBand = 96;
// A core streams about a byte for every three operations. Past this, per channel, fusing has little to hide.
constexpr Index kOperationsThatHideMemory = 100;
constexpr Index kSmallNearCache = 512 << 10;  // it holds too few planes of a wide stencil to read any twice
constexpr Index kWidestThinTile = 64;
constexpr std::size_t kStoresThatThrash = 16;  // rows that one loop writes, beyond the ways of any cache

// How many cores have a bit in a mask such as "00ff,000000ff".
Index cores_in(const std::string& mask) {
  Index cores = 0;
  for (const char digit : mask) {
    if (digit != ',') cores += std::popcount(std::stoul(std::string(1, digit), nullptr, 16));
  }
  return std::max<Index>(cores, 1);
}

Index share_of_cache(int index, Index usual) {
  const std::string folder = fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/", index);
  Index kilobytes = 0;
  std::string mask;
  const bool known =
      std::ifstream(folder + "size") >> kilobytes && std::ifstream(folder + "shared_cpu_map") >> mask;
  return known ? kilobytes * 1024 / cores_in(mask) : usual;
}

// Whole rows where they fit, and an even number of planes and rows for the register blocks.
Index3 choose_tile(const Index3& block, Index channels, int threads, const CacheSizes& caches) {
  const Index cells = caches.near / 2 / (8 * channels);
  const TilingAxes axes(block);
  Index3 tile = block;
  if (axes.across == kX) {
    tile[kX] = std::clamp(round_up(ceil_div(block[kX], threads), Layout::kAlignment), kShortestRow,
                          2 * kShortestRow);
    if (block[axes.march] == 1) tile[kX] = std::max(tile[kX], cells);
    tile[axes.march] = std::max<Index>(4, cells / std::min(tile[kX], block[kX]) / 4 * 4);
    return tile;
  }
  const Index longest = std::max(2 * kShortestRow, cells / 8);
  tile[kX] = ceil_div(block[kX], ceil_div(block[kX], longest));
  const Index rows = cells / tile[kX];
  tile[kY] = std::max<Index>(4, std::min(rows / 4, ceil_div(block[kY], threads)) / 4 * 4);
  tile[kZ] = std::clamp<Index>(rows / tile[kY] / 4 * 4, 4, 8);
  return tile;
}

// What a band keeps in the cache for each cell of its width: a tile's thickness, and the lag of all the
// tasks.
Index bytes_per_width(const Index3& block, const Index3& tile, const Index3& reach, Index channels) {
  const TilingAxes axes(block);
  const Index thickness = std::min(block[axes.march], tile[axes.march] + reach[axes.march] + 2);
  return 8 * channels * thickness * block[3 - axes.march - axes.across];
}

// Lattice Boltzmann is one. From the caches, each store first waits for its line, and the loop is slower than
// it is from memory with streaming stores.
bool is_best_streamed(const Pass& pass, const Index3& block, const CacheSizes& caches) {
  const auto is_in_place = [](const Footprint& use) { return use.read && use.written; };
  const auto has_many_stores = [](const Piece& piece) {
    return piece.pass.stores.size() >= kStoresThatThrash;
  };
  return bytes_per_cell(pass) * Box{{}, block}.cells() > caches.beyond_all && can_write_out(pass) &&
         std::ranges::none_of(footprints(pass), is_in_place) &&
         std::ranges::any_of(pieces_of(pass, kArrayOrder), has_many_stores);
}

// One tile is a band, as thin as a register block. Every thread gets equally many.
Tiling thin_tiling(const Index3& block, const SweepProfile& sweep, int threads, const CacheSizes& caches) {
  Index3 tile{round_up(2, sweep.block_planes), 0, block[kX]};
  const Index widest = std::clamp(caches.far / bytes_per_width(block, tile, sweep.reach, sweep.channels),
                                  kNarrowestBand, kWidestThinTile);
  const Index rows = block[kY] + sweep.reach[kY];
  tile[kY] = round_up(ceil_div(rows, round_up(ceil_div(rows, widest), threads)), sweep.block_rows);
  return {tile, 1};
}

}  // namespace

CacheSizes cache_sizes(int threads) {
  // A virtual machine sees all of a last-level cache that it shares with others.
  constexpr Index kMostOfLastLevel = 8 << 20;
  const Index near = std::max<Index>(share_of_cache(2, 512 << 10), 256 << 10);
  const Index far = near + std::min(share_of_cache(3, 1 << 20), kMostOfLastLevel);
  return {near, far, 4 * far * threads};
}

// A sweep of d steps moves 1/d of the data, and at each step the cells that one band leaves for the next.
// So a band should be about twice as wide as the sweep reaches.
int choose_depth(const StepProfile& step, const CacheSizes& caches) {
  if (step.channels == 0 || step.operations > kOperationsThatHideMemory * step.channels) return 0;
  if (step.only_pass != nullptr && is_best_streamed(*step.only_pass, step.block, caches)) return 0;
  const Index3 tile = choose_tile(step.block, step.channels, 1, caches);
  const int across = TilingAxes(step.block).across;
  Index depth = kDeepest;
  for (; depth > 1; --depth) {
    const Index3 reach{depth * step.reach[kZ], depth * step.reach[kY], depth * step.reach[kX]};
    const Index width = std::min(step.block[across], std::max(tile[across], 2 * reach[across]));
    if (width * bytes_per_width(step.block, tile, reach, step.channels) <= caches.far) break;
  }
  return static_cast<int>(depth);
}

// Skewed tiles keep a thread waiting until the band before its own has begun, which is much of the time if
// the sweep reaches across half of a slab.
bool is_best_in_slabs(const Index3& block, const SweepProfile& sweep, int threads, const CacheSizes& caches) {
  const Index bytes = 8 * sweep.all_channels * Box{{}, block}.cells();
  const int across = TilingAxes(block).across;
  return bytes <= threads * (2 * sweep.reach[across] * threads >= block[across] ? caches.far : caches.near);
}

Tiling choose_tiling(const Index3& block, const SweepProfile& sweep, int threads, const CacheSizes& caches) {
  const Index channels = std::max<Index>(sweep.channels, 1);
  const Index3& reach = sweep.reach;
  Index3 tile = choose_tile(block, channels, threads, caches);
  const int across = TilingAxes(block).across;
  // Tiles would save no load, and only break up the long runs that memory is quickest at.
  if (sweep.passes == 1 && sweep.reads_cells_once && across == kY)
    return {{1, ceil_div(block[kY], ceil_div(4 * threads, block[kZ])), block[kX]}, 1};
  // Where even the smallest tile crowds the near cache, it only multiplies the calls for walls.
  const bool is_crowded = 8 * channels * product(tile) > caches.near / 2;
  if (is_crowded && sweep.walls > 2 * sweep.passes && sweep.passes > 1 && across == kY &&
      tile[kX] == block[kX])
    return thin_tiling(block, sweep, threads, caches);
  // A thin tile of a wide stencil reads more planes of its neighbours than of its own. That costs nothing
  // more where a thick one would not fit either.
  if (reach[kZ] > 2 * sweep.passes) {
    if (sweep.passes > 1 && across == kY && caches.near <= kSmallNearCache && tile[kX] == block[kX])
      return thin_tiling(block, sweep, threads, caches);
    if (tile[kZ] == 4 && tile[kY] > 8) tile = {8, tile[kY] / 2, tile[kX]};
  }
  tile[kY] = round_up(tile[kY], sweep.block_rows);  // the rows that blocks leave over are slow
  const Index width = std::min(caches.far / bytes_per_width(block, tile, reach, channels),
                               std::max(2 * reach[across], kWideEnoughBand));
  return {tile, std::max<Index>(1, ceil_div(width, tile[across]))};
}

}  // namespace fp64sim
