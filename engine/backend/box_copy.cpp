#include "engine/backend/box_copy.hpp"

#include <algorithm>

namespace fp64sim {
namespace {

constexpr Index kShortRow = 16;
constexpr Index kPairsInLine = 4;  // of the cache

// Where both sides interleave the channels, a row with all its channels is one run.
BoxCopy with_channels_in_rows(BoxCopy copy) {
  const Index channels = copy.extent[0];
  const auto interleaves = [&](const BoxCopy::Index4& by) { return by[0] == 1 && by[3] == channels; };
  if (!interleaves(copy.from_strides) || !interleaves(copy.to_strides)) return copy;
  copy.extent = {1, copy.extent[1], copy.extent[2], copy.extent[3] * channels};
  copy.from_strides[3] = copy.to_strides[3] = 1;
  return copy;
}

// Where the rows in memory do not run along x, the axis that they do run along goes last.
BoxCopy along_stored_rows(BoxCopy copy) {
  for (const int axis : {1, 2}) {
    const bool is_contiguous = copy.from_strides[axis] == 1 || copy.to_strides[axis] == 1;
    if (!is_contiguous || copy.extent[axis] <= copy.extent[3]) continue;
    for (BoxCopy::Index4* each : {&copy.from_strides, &copy.to_strides, &copy.extent})
      std::rotate(each->begin() + axis, each->begin() + axis + 1, each->end());
  }
  return copy;
}

// Two channels that take a row's cells in turn, on one side or the other, as between a grid and a coarser
// one. With the strides known, these loops use vectors. Such a copy skips every other row, which the hardware
// won't foresee, so the next is fetched meanwhile.
bool copy_alternating_row(const BoxCopy& copy, const double* from, double* to) {
  if (copy.extent[0] != 2) return false;
  const auto alternates = [](const BoxCopy::Index4& by) { return by[0] == 1 && by[3] == 2; };
  const Index length = copy.extent[3];
  const auto in_lines = [&](const double* next_row, const auto& copy_pair) {
    Index x = 0;
    for (; x + kPairsInLine <= length; x += kPairsInLine) {
      __builtin_prefetch(next_row + 2 * x);
#pragma omp simd
      for (Index i = 0; i < kPairsInLine; ++i) copy_pair(x + i);
    }
    for (; x < length; ++x) copy_pair(x);
  };
  if (alternates(copy.from_strides) && copy.to_strides[3] == 1) {
    double* second = to + copy.to_strides[0];
    in_lines(from + copy.from_strides[2], [=](Index x) { to[x] = from[2 * x], second[x] = from[2 * x + 1]; });
    return true;
  }
  if (alternates(copy.to_strides) && copy.from_strides[3] == 1) {
    const double* second = from + copy.from_strides[0];
    in_lines(to + copy.to_strides[2], [=](Index x) { to[2 * x] = from[x], to[2 * x + 1] = second[x]; });
    return true;
  }
  return false;
}

// Channels go inside the rows, so that an interleaved row is fetched once.
void copy_row(const BoxCopy& copy, Index z, Index y, Index rows_ahead) {
  const Index length = copy.extent[3];
  const auto row = [&](const BoxCopy::Index4& by) { return z * by[1] + y * by[2]; };
  if (copy_alternating_row(copy, copy.from + row(copy.from_strides), copy.to + row(copy.to_strides))) return;
  for (Index channel = 0; channel < copy.extent[0]; ++channel) {
    const auto start = [&](const BoxCopy::Index4& by) { return channel * by[0] + row(by); };
    const double* from = copy.from + start(copy.from_strides);
    double* to = copy.to + start(copy.to_strides);
    if (length <= kShortRow) {  // every row is a cache miss that the hardware won't foresee
      __builtin_prefetch(from + rows_ahead * copy.from_strides[2], 0, 2);
      __builtin_prefetch(to + rows_ahead * copy.to_strides[2], 1, 2);
    }
    if (copy.from_strides[3] == 1 && copy.to_strides[3] == 1 && length > 8) {
      std::copy_n(from, length, to);
    } else {
      for (Index x = 0; x < length; ++x) to[x * copy.to_strides[3]] = from[x * copy.from_strides[3]];
    }
  }
}

}  // namespace

void extend(std::vector<StridedRange>& runs, Index from, Index to) {
  if (!runs.empty()) {
    StridedRange& last = runs.back();
    if (last.count == 1) last.from_step = from - last.from, last.to_step = to - last.to;
    if (from == last.from + last.count * last.from_step && to == last.to + last.count * last.to_step) {
      ++last.count;
      return;
    }
  }
  runs.push_back({from, to});
}

std::vector<StridedBox> strided_boxes(const std::array<std::span<const StridedRange>, 4>& runs) {
  std::vector<StridedBox> boxes;
  for (const StridedRange& channels : runs[0]) {
    for (const StridedRange& z : runs[1]) {
      for (const StridedRange& y : runs[2]) {
        for (const StridedRange& x : runs[3]) boxes.push_back({channels, z, y, x});
      }
    }
  }
  return boxes;
}

BoxCopy copy_of(const StridedBox& runs, const double* from, double* to) {
  BoxCopy copy{from, {}, to, {}, {}};
  for (std::size_t axis = 0; axis < runs.size(); ++axis) {
    copy.from += runs[axis].from;
    copy.to += runs[axis].to;
    copy.from_strides[axis] = runs[axis].from_step;
    copy.to_strides[axis] = runs[axis].to_step;
    copy.extent[axis] = runs[axis].count;
  }
  return copy;
}

void copy_on_host(const BoxCopy& given) {
  const BoxCopy copy = along_stored_rows(with_channels_in_rows(given));
  const auto [channels, planes, rows, length] = copy.extent;
  const Index rows_ahead = ceil_div(32, channels);
  // Even a team of one costs more than a small copy.
  if (channels * planes * rows * length <= kDoublesWorthThreads) {
    for (Index z = 0; z < planes; ++z) {
      for (Index y = 0; y < rows; ++y) copy_row(copy, z, y, rows_ahead);
    }
    return;
  }
#pragma omp parallel for collapse(2) schedule(static)
  for (Index z = 0; z < copy.extent[1]; ++z) {
    for (Index y = 0; y < copy.extent[2]; ++y) copy_row(copy, z, y, rows_ahead);
  }
}

}  // namespace fp64sim
