#include "engine/backend/range_copy.hpp"

#include <omp.h>

#include <algorithm>
#include <cstdlib>
#include <span>
#include <utility>

namespace fp64sim {
namespace {

constexpr Index kLineDoubles = 8;  // of the cache
constexpr Index kLinesAhead = 24;
constexpr Index kDoublesInCache = 2048;

// From and up to, the places i at which `first + i * step` lies in [lo, hi).
std::array<Index, 2> places_within(Index first, Index step, Index count, Index lo, Index hi) {
  if (step < 0) return places_within(-first, -step, count, 1 - hi, 1 - lo);
  const auto places_before = [&](Index index) {
    if (index <= first) return Index{0};
    return step == 0 ? count : std::min(ceil_div(index - first, step), count);
  };
  return {places_before(lo), places_before(hi)};
}

// Where the rows, or the planes too, follow each other on both sides, they are one long row.
void join_rows(std::array<StridedRanges, 3>& cells) {
  for (const int axis : {kY, kZ}) {
    if (cells[kX].size() != 1 || cells[axis].size() != 1) return;
    StridedRange &row = cells[kX].front(), &outer = cells[axis].front();
    if (outer.count > 1 &&
        (outer.from_step != row.count * row.from_step || outer.to_step != row.count * row.to_step))
      return;
    row.count *= std::exchange(outer.count, 1);
  }
}

// From the view to the buffer, in doubles. The pointers are left to the caller.
RangeCopy offsets_of(const CellMap& map, const Box& box, const BoxCopy::Index4& strides, const Layout& layout,
                     int channels) {
  const Index own_channels = channels / (std::ssize(map[kZ]) * std::ssize(map[kY]) * std::ssize(map[kX]));
  RangeCopy copy{nullptr, nullptr, {0, 0, own_channels, strides[0], layout.channel}, {}};
  const Box stored = layout.block.grown(layout.halo);
  Index phases_apart = own_channels * layout.channel;
  for (const int axis : {kX, kY, kZ}) {
    const Index in_view = strides[1 + axis], in_buffer = layout.strides()[axis];
    for (Index phase = 0; phase < std::ssize(map[axis]); ++phase) {
      for (const auto& [from, to, count, from_step, to_step] : map[axis][phase]) {
        const auto viewed = places_within(from, from_step, count, box.lo[axis], box.hi[axis]);
        const auto held = places_within(to, to_step, count, stored.lo[axis], stored.hi[axis]);
        const Index first = std::max(viewed[0], held[0]), end = std::min(viewed[1], held[1]);
        if (first >= end) continue;
        copy.cells[axis].push_back(
            {(from + first * from_step - box.lo[axis]) * in_view,
             (to + first * to_step - layout.block.lo[axis]) * in_buffer + phase * phases_apart, end - first,
             from_step * in_view, to_step * in_buffer});
      }
    }
    phases_apart *= std::ssize(map[axis]);
  }
  if (std::abs(strides[0]) != 1 || own_channels == 1) join_rows(copy.cells);
  return copy;
}

void reverse_direction(StridedRange& range) {
  std::swap(range.from, range.to);
  std::swap(range.from_step, range.to_step);
}

Index places_in(const StridedRanges& ranges) {
  Index count = 0;
  for (const StridedRange& range : ranges) count += range.count;
  return count;
}

StridedRanges one_by_one(const StridedRanges& ranges) {
  StridedRanges places;
  places.reserve(places_in(ranges));
  for (const StridedRange& range : ranges) {
    for (Index i = 0; i < range.count; ++i)
      places.push_back({range.from + i * range.from_step, range.to + i * range.to_step});
  }
  return places;
}

// For each cache line that a row touches on one side, a place in it. Long rows need only their first lines.
std::vector<Index> lines_in_row(const StridedRanges& row, Index StridedRange::*start,
                                Index StridedRange::*step) {
  constexpr Index kMostPlaces = 256;
  std::vector<Index> places;
  for (const StridedRange& x : row) {
    for (Index i = 0; i < std::min(x.count, kMostPlaces); ++i) places.push_back(x.*start + i * x.*step);
  }
  std::ranges::sort(places);
  std::vector<Index> lines;
  for (const Index place : places) {
    if (lines.empty() || place >= lines.back() + kLineDoubles) lines.push_back(place);
  }
  return lines;
}

template <int locality>
void prefetch_row(const double* row, const std::vector<Index>& lines) {
  for (const Index line : lines) __builtin_prefetch(row + line, 0, locality);
}

void copy_ranges_of_row(const double* from, double* to, const StridedRanges& row) {
  for (const StridedRange x : row) {
    const double* source = from + x.from;
    double* target = to + x.to;
    if (x.from_step == 1 && x.to_step == 1) {
      std::copy_n(source, x.count, target);
    } else if (x.to_step == 1) {
#pragma omp simd
      for (Index i = 0; i < x.count; ++i) target[i] = source[i * x.from_step];
    } else {
      for (Index i = 0; i < x.count; ++i) target[i * x.to_step] = source[i * x.from_step];
    }
  }
}

// In the order of the arrays, which the hardware's prefetcher follows.
void copy_channel(const RangeCopy& copy, Index channel) {
  const double* from = copy.from + copy.channels.from + channel * copy.channels.from_step;
  double* to = copy.to + copy.channels.to + channel * copy.channels.to_step;
  for (const StridedRange& z : copy.cells[kZ]) {
    for (Index plane = 0; plane < z.count; ++plane) {
      for (const StridedRange& y : copy.cells[kY]) {
        const double* source = from + z.from + plane * z.from_step + y.from;
        double* target = to + z.to + plane * z.to_step + y.to;
        for (Index row = 0; row < y.count; ++row)
          copy_ranges_of_row(source + row * y.from_step, target + row * y.to_step, copy.cells[kX]);
      }
    }
  }
}

}  // namespace

std::vector<BoxCopy> RangeCopy::boxes() const {
  std::vector<BoxCopy> copies;
  for (const StridedBox& box : strided_boxes({std::span(&channels, 1), cells[kZ], cells[kY], cells[kX]}))
    copies.push_back(copy_of(box, from, to));
  return copies;
}

RangeCopy copy_in(const ConstView& view, const CellMap& map, const Layout& layout, double* buffer,
                  int channels) {
  RangeCopy copy = offsets_of(map, view.box, view.strides, layout, channels);
  copy.from = view.data;
  copy.to = buffer;
  return copy;
}

RangeCopy copy_out(const View& view, const CellMap& map, const Layout& layout, const double* buffer,
                   int channels) {
  RangeCopy copy = offsets_of(map, view.box, view.strides, layout, channels);
  copy.from = buffer;
  copy.to = view.data;
  reverse_direction(copy.channels);
  for (StridedRanges& ranges : copy.cells) std::ranges::for_each(ranges, reverse_direction);
  return copy;
}

// Plane by plane, and within a plane channel by channel, unless a side interleaves them. Rows are too short
// and too scattered for the hardware's prefetcher, so each fetches one that comes a little later.
void copy_on_host(const RangeCopy& copy) {
  const StridedRange& channels = copy.channels;
  const StridedRanges& row = copy.cells[kX];
  const Index values =
      channels.count * places_in(copy.cells[kZ]) * places_in(copy.cells[kY]) * places_in(row);
  if (values == 0) return;
  const Index together = channels.from_step == 1 || channels.to_step == 1 ? channels.count : 1;
  const bool has_team = values > kDoublesWorthThreads && omp_get_max_threads() > 1;
  if (values <= kDoublesInCache ||
      (together == 1 && (!has_team || channels.count >= 2 * omp_get_max_threads()))) {
    if (!has_team) {
      for (Index channel = 0; channel < channels.count; ++channel) copy_channel(copy, channel);
      return;
    }
#pragma omp parallel for schedule(static)
    for (Index channel = 0; channel < channels.count; ++channel) copy_channel(copy, channel);
    return;
  }

  const StridedRanges planes = one_by_one(copy.cells[kZ]), rows = one_by_one(copy.cells[kY]);
  const std::vector<Index> lines_read = lines_in_row(row, &StridedRange::from, &StridedRange::from_step),
                           lines_written = lines_in_row(row, &StridedRange::to, &StridedRange::to_step);
  const Index lines = together * std::min(std::ssize(lines_read), std::ssize(lines_written));
  const Index ahead = std::min(ceil_div(kLinesAhead, lines), std::ssize(rows));
#pragma omp parallel for collapse(3) schedule(static) if (values > kDoublesWorthThreads)
  for (Index z = 0; z < std::ssize(planes); ++z) {
    for (Index first = 0; first < channels.count; first += together) {
      for (Index y = 0; y < std::ssize(rows); ++y) {
        const bool wraps = y + ahead >= std::ssize(rows);
        const StridedRange& later = rows[wraps ? y + ahead - std::ssize(rows) : y + ahead];
        const Index skip = wraps && first + together < channels.count ? together : 0;
        for (Index channel = first; channel < first + together; ++channel) {
          const double* from = copy.from + channels.from + channel * channels.from_step + planes[z].from;
          double* to = copy.to + channels.to + channel * channels.to_step + planes[z].to;
          const bool starts_line = channel % kLineDoubles == 0;
          if (starts_line || channels.from_step != 1)
            prefetch_row<2>(from + skip * channels.from_step + later.from, lines_read);
          if (starts_line || channels.to_step != 1)
            prefetch_row<3>(to + skip * channels.to_step + later.to, lines_written);
          copy_ranges_of_row(from + rows[y].from, to + rows[y].to, row);
        }
      }
    }
  }
}

}  // namespace fp64sim
