#include "engine/plan/layout.hpp"

namespace fp64sim {
namespace {

// Strides near a multiple of 4 KiB put a stencil's neighbours in the same few cache sets.
Index spread(Index stride, Index lines) {
  constexpr Index kPage = 512;
  if (stride < 16 * kPage) return stride;
  return stride + wrap(lines * Layout::kAlignment - stride, kPage);
}

}  // namespace

Layout::Layout(const Index3& grid_shape, const Box& own_block, const Index3& halo_width, const Index3& room,
               const StorageOrder& storage_order)
    : shape(grid_shape), block(own_block), halo(halo_width), order(storage_order) {
  const Index3 extent = permuted(max_each(block.extent(), room), order);
  const Index3 margin = permuted(halo, order);
  const Index3 padded = extent + margin + margin;
  row = extent[2] < kAlignment ? padded[2] : round_up(padded[2], kAlignment);
  plane = spread(row * padded[1], 19);
  channel = spread(plane * padded[0], 7);
  if (channel % (8 * kAlignment) == 0)
    channel += kAlignment;  // a layer reads many channels of a small block in turn
  origin = round_up(kSlack + margin[0] * plane + margin[1] * row + margin[2], kAlignment);
}

Layout Layout::as_stored() const {
  Layout stored = *this;
  stored.shape = permuted(shape, order);
  stored.block = permuted(block, order);
  stored.halo = permuted(halo, order);
  stored.order = kArrayOrder;
  return stored;
}

Index Layout::doubles(int channels) const { return 2 * kSlack + kAlignment + channels * channel; }

}  // namespace fp64sim
