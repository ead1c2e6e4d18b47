#include "engine/exec/correlation/correlator.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "engine/backend/box_copy.hpp"
#include "engine/backend/correlation.hpp"
#include "engine/exec/exchange/redistribution.hpp"
#include "engine/ir/weights.hpp"
#include "engine/parallel/world.hpp"
#include "engine/plan/correlation.hpp"

namespace fp64sim {
namespace {

constexpr Index kLeastSlice = 512;  // so that a small table needs few messages

struct TableSlice {
  TableSlice(Index sums, int rank, int ranks) {
    const Index longest = std::max(ceil_div(sums, ranks), kLeastSlice);
    first = std::min(rank * longest, sums);
    length = std::min(longest, sums - first);
  }
  Index first;
  Index length;
};

}  // namespace

// The tiles, dealt out to the ranks by the grid's own split. A rank may get none.
struct TileBlocks {
  TileBlocks(const Plan& plan, const Correlate& correlation, const Decomposition& blocks)
      : grid(blocks),
        stencil(plan.problem.stencils[correlation.stencil]),
        inputs(plan.slots[correlation.input].channels),
        outputs(plan.slots[correlation.cotangent].channels),
        sums(weight_count(stencil)),
        order(stencil, inputs, grid.shape()) {}

  Index first_tile(int axis, Index place) const {
    return ceil_div(place * order.tiles[axis], grid.split()[axis]);
  }
  Index first_cell(int axis, Index place) const {
    return std::min(first_tile(axis, place) * order.tile[axis], grid.shape()[axis]);
  }
  Box box_of(int rank, Index (TileBlocks::*first)(int, Index) const) const {
    const Index3 place = cell_at(rank, grid.split());
    Box box;
    for (int axis = 0; axis < 3; ++axis)
      box = box.with_range(axis, (this->*first)(axis, place[axis]), (this->*first)(axis, place[axis] + 1));
    return box;
  }
  Box tiles_of(int rank) const { return box_of(rank, &TileBlocks::first_tile); }
  Box cells_of(int rank) const { return box_of(rank, &TileBlocks::first_cell); }

  // Rank 0 has a largest block, and all have its strides.
  Layout moved_layout(int rank) const {
    return {grid.shape(), cells_of(rank), reach(stencil), cells_of(0).extent(), order.axes};
  }

  // In doubles: the moved arrays, the sums of a rank's tiles, and its slices of all tiles' sums.
  Index3 room() const {
    const Index tiles = product(order.tiles);
    if (grid.ranks() == 1) return {0, tiles > 1 ? tiles * sums : 0, 0};
    return {moved_layout(0).doubles(inputs + outputs), tiles_of(0).cells() * sums,
            tiles * TableSlice(sums, 0, grid.ranks()).length};
  }

  // The cells beyond a wall come from the block beside it.
  Redistribution move(const Layout& from, const Layout& to, const Index3& margin) const {
    Redistribution moves(grid.split(), grid.split());
    for (int axis = 0; axis < 3; ++axis) {
      for (Index place = 0; place < grid.split()[axis]; ++place) {
        const Index begin = first_cell(axis, place), end = first_cell(axis, place + 1);
        for (Index cell = begin - margin[axis]; begin < end && cell < end + margin[axis]; ++cell) {
          const Index owner = grid.place_of(axis, std::clamp<Index>(cell, 0, grid.shape()[axis] - 1));
          moves.map(axis,
                    Redistribution::BlockOffset{owner,
                                                (cell - grid.first_cell(axis, owner)) * from.strides()[axis]},
                    {place, (cell - begin) * to.strides()[axis]});
        }
      }
    }
    return moves;
  }

  TiledCorrelation work_on(const Layout& layout) const {
    const auto [z, y, x] = order.axes;
    const Index3 extent = layout.block.extent(), tiles = tiles_of(world::rank()).extent();
    const Index3 strides = layout.strides();
    TiledCorrelation work{{{extent[z], extent[y], extent[x]},
                           {order.tile[z], order.tile[y], order.tile[x]},
                           {tiles[z], tiles[y], tiles[x]},
                           {strides[z], strides[y], strides[x]},
                           layout.channel,
                           order.channels_in_a_sum,
                           order.lanes,
                           sums}};
    const auto add_tap = [&](int input, const Index3& offset) {
      work.taps.push_back(input * layout.channel + offset_of(offset, strides_of(layout)));
    };
    Index first_sum = 0;
    for (const TapList& list : stencil.lists) {
      work.patches.push_back({std::ssize(work.taps), std::ssize(list.taps), list.first_output, list.outputs,
                              first_sum, list.outputs});
      for (const TapList::Tap& tap : list.taps) add_tap(tap.input, tap.offset);
      first_sum += std::ssize(list.taps) * list.outputs;
    }
    if (!stencil.lists.empty()) return work;
    for (Index tap = 0; tap < product(stencil.shape); ++tap) {
      for (int input = 0; input < stencil.inputs; ++input)
        add_tap(input, stencil.offset(cell_at(tap, stencil.shape)));
    }
    work.patches.push_back({0, std::ssize(work.taps), 0, stencil.outputs, 0, stencil.outputs});
    return work;
  }

  const Decomposition& grid;
  const Stencil& stencil;
  int inputs;
  int outputs;
  Index sums;
  CorrelationOrder order;
};

struct Correlator::Route {
  TileBlocks blocks;
  Layout layout;  // that the kernel reads
  std::unique_ptr<CorrelationKernel> kernel;
  std::optional<Redistribution> input_move{}, cotangent_move{};
};

Correlator::Correlator(const Plan& plan, const Decomposition& grid, Storage& storage, Exchanger& exchanger)
    : plan_(plan), grid_(grid), storage_(storage), exchanger_(exchanger) {
  Backend& backend = exchanger.backend();
  Index3 room{};
  for (const Correlate& correlation : plan.correlations) {
    std::unique_ptr<Route>& route = routes_[correlation];
    if (route) continue;
    const TileBlocks blocks(plan, correlation, grid);
    const Layout layout = grid.ranks() == 1 ? storage.layout() : blocks.moved_layout(world::rank());
    route =
        std::make_unique<Route>(Route{blocks, layout, backend.compile_correlation(blocks.work_on(layout))});
    if (grid.ranks() > 1) {
      route->input_move = blocks.move(storage.layout(), layout, layout.halo);
      route->cotangent_move = blocks.move(storage.layout(), layout, {});
    }
    room = max_each(room, blocks.room());
    if (Buffer& table = tables_[correlation.stencil]; !table)
      table = backend.allocate(blocks.sums, Memory::device);
  }
  const std::array buffers{&moved_, &tile_sums_, &slices_};
  for (int i = 0; i < 3; ++i) {
    if (room[i] > 0) *buffers[i] = backend.allocate(room[i], Memory::device);
  }
}

Correlator::~Correlator() = default;

void Correlator::run(const Correlate& correlation) {
  const Route& route = *routes_.at(correlation);
  const TileBlocks& blocks = route.blocks;
  const Index tiles = product(blocks.order.tiles);
  const double* input = storage_.in_slot(correlation.input).cells;
  const double* cotangent = storage_.in_slot(correlation.cotangent).cells;
  double* table = tables_.at(correlation.stencil).get();
  if (grid_.ranks() == 1) {
    route.kernel->sum_tiles(input, cotangent, tiles == 1 ? table : tile_sums_.get(), tiles == 1);
    if (tiles > 1) route.kernel->add_up(tile_sums_.get(), tiles, blocks.sums, table);
    return;
  }
  const auto moved = [&](const Redistribution& move, const double* from, int first_channel, int channels) {
    double* to = moved_.get() + route.layout.origin + first_channel * route.layout.channel;
    const StridedRange all{0, 0, channels, storage_.layout().channel, route.layout.channel};
    move.run(from, to, {&all, 1}, exchanger_);
    return to;
  };
  input = moved(route.input_move.value(), input, 0, blocks.inputs);
  cotangent = moved(route.cotangent_move.value(), cotangent, blocks.inputs, blocks.outputs);
  if (!route.layout.block.empty()) route.kernel->sum_tiles(input, cotangent, tile_sums_.get(), false);
  const double* slices = gather_slice(route);
  const TableSlice own(blocks.sums, world::rank(), grid_.ranks());
  if (own.length > 0) route.kernel->add_up(slices, tiles, own.length, table + own.first);
}

// The axes of these copies are those of the tiles, and then the sums.
const double* Correlator::gather_slice(const Route& route) {
  const TileBlocks& blocks = route.blocks;
  const auto tiles_of = [&](int rank) { return permuted(blocks.tiles_of(rank), blocks.order.axes); };
  const auto strides = [](const Index3& tiles, Index length) {
    return BoxCopy::Index4{tiles[1] * tiles[2] * length, tiles[2] * length, length, 1};
  };
  const Index3 all = permuted(blocks.order.tiles, blocks.order.axes);
  const auto slice_copy = [&](int from, int to) -> std::optional<BoxCopy> {
    const Box tiles = tiles_of(from);
    const TableSlice slice(blocks.sums, to, grid_.ranks());
    if (tiles.empty() || slice.length == 0) return std::nullopt;
    const Index3 count = tiles.extent();
    const Index first_tile = (tiles.lo[0] * all[1] + tiles.lo[1]) * all[2] + tiles.lo[2];
    return BoxCopy{tile_sums_.get() + slice.first,
                   strides(count, blocks.sums),
                   slices_.get() + first_tile * slice.length,
                   strides(all, slice.length),
                   {count[0], count[1], count[2], slice.length}};
  };
  const int own = world::rank();
  Exchanger::Copies outgoing, incoming;
  for (int peer = 0; peer < grid_.ranks(); ++peer) {
    if (peer == own) continue;
    if (const auto sent = slice_copy(own, peer)) outgoing[peer] = {*sent};
    if (const auto received = slice_copy(peer, own)) incoming[peer] = {*received};
  }
  if (const auto kept = slice_copy(own, own)) exchanger_.backend().copy({&*kept, 1}, Lane::compute);
  if (!outgoing.empty() || !incoming.empty()) {
    exchanger_.pack(std::move(outgoing), std::move(incoming), Lane::compute);
    exchanger_.send();
    exchanger_.unpack();
  }
  return slices_.get();
}

std::vector<double> Correlator::sums(int stencil) {
  const Index count = weight_count(plan_.problem.stencils[stencil]);
  if (!tables_.contains(stencil)) return std::vector<double>(count);
  const double* table = tables_.at(stencil).get();
  const std::span<const double> own =
      exchanger_.backend().on_host() ? std::span(table, count) : storage_.download(table, count);
  if (grid_.ranks() == 1) return {own.begin(), own.end()};
  // Only one rank gives bits that are not 0, so adding them as integers moves them.
  const TableSlice slice(count, world::rank(), grid_.ranks());
  std::vector<std::int64_t> bits(count);
  for (Index i = slice.first; i < slice.first + slice.length; ++i)
    bits[i] = std::bit_cast<std::int64_t>(own[i]);
  world::all_reduce(bits, world::Combine::sum);
  std::vector<double> all(count);
  std::ranges::transform(bits, all.begin(), [](std::int64_t each) { return std::bit_cast<double>(each); });
  return all;
}

void Correlator::set_sums(int stencil, std::span<const double> sums) {
  if (std::ssize(sums) != weight_count(plan_.problem.stencils[stencil]))
    throw InternalError("these sums are not those of the stencil's weights");
  if (tables_.contains(stencil)) tables_[stencil] = storage_.upload(sums);
}

void Correlator::clear_sums() {
  for (const auto& [stencil, table] : tables_) {
    BoxCopy zeros =
        linear_copy(exchanger_.zero(), table.get(), weight_count(plan_.problem.stencils[stencil]));
    zeros.from_strides = {};
    exchanger_.backend().copy({&zeros, 1}, Lane::compute);
  }
}

double correlation_bytes(const Plan& plan, const Decomposition& grid) {
  std::map<int, Index> tables;
  Index3 room{};
  for (const Correlate& correlation : plan.correlations) {
    const TileBlocks blocks(plan, correlation, grid);
    tables[correlation.stencil] = blocks.sums;
    room = max_each(room, blocks.room());
  }
  Index doubles = room[0] + room[1] + room[2];
  for (const auto& table : tables) doubles += table.second;
  return sizeof(double) * static_cast<double>(doubles);
}

}  // namespace fp64sim
