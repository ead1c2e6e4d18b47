// Describing copies, and making them in the host's memory.
#pragma once

#include <span>
#include <vector>

#include "engine/backend/backend.hpp"

namespace fp64sim {

// Strides by channel, z, y and x.
inline BoxCopy::Index4 strides_of(const Layout& layout) {
  const Index3 strides = layout.strides();
  return {layout.channel, strides[kZ], strides[kY], strides[kX]};
}

inline BoxCopy::Index4 packed_strides(const Box& box) {
  return {box.cells(), box.extent()[kY] * box.extent()[kX], box.extent()[kX], 1};
}

inline BoxCopy::Index4 interleaved_strides(const Box& box, Index channels) {
  return {1, box.extent()[kY] * box.extent()[kX] * channels, box.extent()[kX] * channels, channels};
}

inline BoxCopy::Index4 extent_of(const Box& box, Index channels) {
  return {channels, box.extent()[kZ], box.extent()[kY], box.extent()[kX]};
}

inline BoxCopy linear_copy(const double* from, double* to, Index doubles) {
  return {from, {0, 0, 0, 1}, to, {0, 0, 0, 1}, {1, 1, 1, doubles}};
}

// Evenly spaced places along one axis, on both sides of a copy. All count doubles.
struct StridedRange {
  Index from = 0;
  Index to = 0;
  Index count = 1;
  Index from_step = 0;
  Index to_step = 0;
};
using StridedRanges = std::vector<StridedRange>;
using StridedBox = std::array<StridedRange, 4>;  // by channel, z, y and x

void extend(std::vector<StridedRange>& runs, Index from, Index to);  // by one place
std::vector<StridedBox> strided_boxes(
    const std::array<std::span<const StridedRange>, 4>& runs);  // every combination
BoxCopy copy_of(const StridedBox& runs, const double* from, double* to);

inline constexpr Index kDoublesWorthThreads = 1 << 15;

// On OpenMP's threads, if it is large.
void copy_on_host(const BoxCopy& given);

// In doubles, from the cell at 0, 0, 0 of an array with these strides.
inline Index offset_of(const Index3& cell, const BoxCopy::Index4& strides) {
  return cell[kZ] * strides[1] + cell[kY] * strides[2] + cell[kX] * strides[3];
}

}  // namespace fp64sim
