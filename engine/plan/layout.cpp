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

Layout::Layout(const Index3& grid_shape, const Box& own_block, const Index3& halo_width, const Index3& room)
    : shape(grid_shape), block(own_block), halo(halo_width) {
  const Index3 extent = max_each(block.extent(), room);
  const Index3 padded = extent + halo + halo;
  row = extent[kX] < kAlignment ? padded[kX] : round_up(padded[kX], kAlignment);
  plane = spread(row * padded[kY], 19);
  channel = spread(plane * padded[kZ], 7);
  origin = round_up(kSlack + halo[kZ] * plane + halo[kY] * row + halo[kX], kAlignment);
}

Index Layout::doubles(int channels) const { return 2 * kSlack + kAlignment + channels * channel; }

}  // namespace fp64sim
