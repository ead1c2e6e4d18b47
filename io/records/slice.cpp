#include "io/records/slice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "engine/parallel/world.hpp"

namespace fp64sim {
namespace {

constexpr Index kValuesPerRead = Index{1} << 20;

double position(const Grid& grid, int axis, double cells) {
  return grid.origin[axis] + cells * grid.spacing[axis];
}

SliceAxis sampled(const Grid& grid, int axis) {
  const Index cells = grid.shape[axis];
  const Index stride = ceil_div(cells, kMostSamples);
  return {axis, stride, ceil_div(cells, stride), grid.origin[axis],
          position(grid, axis, static_cast<double>(cells))};
}

}  // namespace

Slice outline_of(const Problem& problem, const Images& images, int field) {
  const Grid& grid = problem.grid;
  Slice slice{problem.fields[field].name,
              {},
              sampled(grid, images.axis == kX ? kY : kX),
              sampled(grid, images.axis == kZ ? kY : kZ),
              {}};
  if (slice.across.samples == 1) std::swap(slice.across, slice.up);
  if (problem.fields[field].channels > 1) slice.name += fmt::format("[{}]", images.channel);
  if (grid.shape[images.axis] > 1) {
    slice.place = fmt::format("{} = {:.5g}", kAxisNames[images.axis],
                              position(grid, images.axis, static_cast<double>(images.layer) + 0.5));
  }
  return slice;
}

Slice gather_slice(const Problem& problem, const Images& images, int field, State& state) {
  Slice slice = outline_of(problem, images, field);
  const SliceAxis& across = slice.across;
  const SliceAxis& up = slice.up;
  const int channels = problem.fields[field].channels;
  const int channel = channels > 1 ? images.channel : 0;

  // Each sample is one rank's and 0 on the others, so the sum of the bits is the sample's own.
  std::vector<std::int64_t> bits;
  world::agree([&] {
    bits.resize(up.samples * across.samples);
    const Box own =
        intersect(state.block(), problem.grid.box().with_range(images.axis, images.layer, images.layer + 1));
    if (own.empty()) return;
    std::vector<double> values;
    for (const Box& box : slabs(own, kValuesPerRead / channels)) {
      values.resize(box.cells() * channels);
      state.read(field, 0, box, values);
      const Index3 extent = box.extent();
      Index3 cell{};  // within the box
      for (Index j = ceil_div(box.lo[up.axis], up.stride); j * up.stride < box.hi[up.axis]; ++j) {
        cell[up.axis] = j * up.stride - box.lo[up.axis];
        for (Index i = ceil_div(box.lo[across.axis], across.stride); i * across.stride < box.hi[across.axis];
             ++i) {
          cell[across.axis] = i * across.stride - box.lo[across.axis];
          const Index place = (cell[kZ] * extent[kY] + cell[kY]) * extent[kX] + cell[kX];
          bits[j * across.samples + i] = std::bit_cast<std::int64_t>(values[place * channels + channel]);
        }
      }
    }
  });
  world::all_reduce(bits, world::Combine::sum);
  slice.values.resize(bits.size());
  std::ranges::transform(bits, slice.values.begin(),
                         [](std::int64_t each) { return std::bit_cast<double>(each); });
  return slice;
}

}  // namespace fp64sim
