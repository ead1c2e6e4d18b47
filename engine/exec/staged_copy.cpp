#include "engine/exec/staged_copy.hpp"

#include <vector>

#include "engine/backend/box_copy.hpp"

namespace fp64sim {
namespace {

constexpr Index kPinnedSlabDoubles = 1 << 19;

// The two halves of the copies whose values fill a slab once.
struct SlabLoad {
  std::vector<BoxCopy> in;
  std::vector<BoxCopy> out;
};

// A slab interleaves the channels if the host's side does, so that the device does the transposing.
std::vector<SlabLoad> slab_loads(std::span<const BoxCopy> copies, BoxCopy::Index4 BoxCopy::*host_strides,
                                 double* pinned) {
  std::vector<SlabLoad> loads;
  Index used = kPinnedSlabDoubles;
  for (const BoxCopy& copy : copies) {
    const auto [channels, planes, rows, length] = copy.extent;
    for (const Box& piece : slabs({{}, {planes, rows, length}}, kPinnedSlabDoubles / channels)) {
      const Index doubles = channels * piece.cells();
      if (used + doubles > kPinnedSlabDoubles) {
        loads.emplace_back();
        used = 0;
      }
      double* packed = pinned + (std::ssize(loads) - 1) % 2 * kPinnedSlabDoubles + used;
      used += doubles;
      const BoxCopy::Index4 extent = extent_of(piece, channels);
      const BoxCopy::Index4 strides =
          (copy.*host_strides)[0] == 1 ? interleaved_strides(piece, channels) : packed_strides(piece);
      loads.back().in.push_back(
          {copy.from + offset_of(piece.lo, copy.from_strides), copy.from_strides, packed, strides, extent});
      loads.back().out.push_back(
          {packed, strides, copy.to + offset_of(piece.lo, copy.to_strides), copy.to_strides, extent});
    }
  }
  return loads;
}

}  // namespace

Index doubles_to_pin(std::span<const BoxCopy> copies) {
  Index doubles = 0;
  for (const BoxCopy& copy : copies)
    doubles += copy.extent[0] * copy.extent[1] * copy.extent[2] * copy.extent[3];
  return doubles <= kPinnedSlabDoubles ? doubles : 2 * kPinnedSlabDoubles;
}

void staged_upload(std::span<const BoxCopy> copies, Backend& backend, double* pinned) {
  for (const SlabLoad& load : slab_loads(copies, &BoxCopy::from_strides, pinned)) {
    for (const BoxCopy& copy : load.in) copy_on_host(copy);
    backend.wait(Lane::compute);
    backend.copy(load.out, Lane::compute);
  }
  backend.wait(Lane::compute);
}

void staged_download(std::span<const BoxCopy> copies, Backend& backend, double* pinned) {
  const std::vector<SlabLoad> loads = slab_loads(copies, &BoxCopy::to_strides, pinned);
  for (Index i = 0; i <= std::ssize(loads); ++i) {
    backend.wait(Lane::compute);
    if (i < std::ssize(loads)) backend.copy(loads[i].in, Lane::compute);
    if (i == 0) continue;
    for (const BoxCopy& copy : loads[i - 1].out) copy_on_host(copy);
  }
}

}  // namespace fp64sim
