#include "engine/backend/range_copy.hpp"

#include <omp.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

namespace fp64sim {
namespace {

constexpr Index kLineDoubles = 8;  // of the cache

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

// One of so many equal parts of the places.
StridedRanges share_of(const StridedRanges& ranges, Index number, Index shares) {
  Index begin = places_in(ranges) * number / shares, end = places_in(ranges) * (number + 1) / shares;
  StridedRanges own;
  for (const auto& [from, to, count, from_step, to_step] : ranges) {
    const Index first = std::max<Index>(begin, 0), last = std::min(end, count);
    if (first < last)
      own.push_back({from + first * from_step, to + first * to_step, last - first, from_step, to_step});
    begin -= count, end -= count;
  }
  return own;
}

__attribute__((always_inline)) inline void copy_ranges_of_row(const double* from, double* to,
                                                              const StridedRanges& row) {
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
        for (Index row = 0; row < y.count; ++row, source += y.from_step, target += y.to_step)
          copy_ranges_of_row(source, target, copy.cells[kX]);
      }
    }
  }
}

// Transposes two pairs, which lie so far apart on each side.
__attribute__((always_inline)) inline void turn_pairs(const double* from, Index from_apart, double* to,
                                                      Index to_apart) {
  using Pair = double __attribute__((vector_size(16)));
  Pair a, b;
  std::memcpy(&a, from, sizeof a);
  std::memcpy(&b, from + from_apart, sizeof b);
  const Pair low{a[0], b[0]}, high{a[1], b[1]};
  std::memcpy(to, &low, sizeof low);
  std::memcpy(to + to_apart, &high, sizeof high);
}

// One side interleaves the channels. Eight cells at a time are a cache line of each channel on the other.
void copy_with_channels(const double* from, double* to, const StridedRange channels, const StridedRange x) {
  const bool goes_in = channels.from_step == 1 && x.to_step == 1,
             goes_out = channels.to_step == 1 && x.from_step == 1;
  const Index from_apart = goes_in ? x.from_step : channels.from_step,
              to_apart = goes_in ? channels.to_step : x.to_step;
  for (Index first = 0; first < x.count; first += kLineDoubles) {
    const Index cells = std::min(kLineDoubles, x.count - first);
    const double* source = from + x.from + first * x.from_step;
    double* target = to + x.to + first * x.to_step;
    const double* ahead =
        goes_in ? source + 2 * kLineDoubles * x.from_step : target + 2 * kLineDoubles * x.to_step;
    Index left = channels.count;
    for (; left >= 2 && cells == kLineDoubles && (goes_in || goes_out); left -= 2) {
      __builtin_prefetch(ahead);
      __builtin_prefetch(ahead + kLineDoubles);
#pragma GCC unroll 4
      for (Index i = 0; i < kLineDoubles; i += 2)
        turn_pairs(source + i * x.from_step, from_apart, target + i * x.to_step, to_apart);
      source += 2 * channels.from_step, target += 2 * channels.to_step, ahead += 2 * kLineDoubles;
    }
    for (; left > 0; --left, source += channels.from_step, target += channels.to_step) {
      for (Index i = 0; i < cells; ++i) target[i * x.to_step] = source[i * x.from_step];
    }
  }
}

void copy_interleaved(const RangeCopy& copy, bool has_team) {
  const StridedRanges planes = one_by_one(copy.cells[kZ]), rows = one_by_one(copy.cells[kY]);
#pragma omp parallel for collapse(2) schedule(static) if (has_team)
  for (Index z = 0; z < std::ssize(planes); ++z) {
    for (Index y = 0; y < std::ssize(rows); ++y) {
      for (const StridedRange& x : copy.cells[kX]) {
        copy_with_channels(copy.from + copy.channels.from + planes[z].from + rows[y].from,
                           copy.to + copy.channels.to + planes[z].to + rows[y].to, copy.channels, x);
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

void copy_on_host(const RangeCopy& copy) {
  const StridedRange& channels = copy.channels;
  const Index values =
      channels.count * places_in(copy.cells[kZ]) * places_in(copy.cells[kY]) * places_in(copy.cells[kX]);
  if (values == 0) return;
  const int team = values > kDoublesWorthThreads ? omp_get_max_threads() : 1;
  if (channels.count > 1 && (channels.from_step == 1 || channels.to_step == 1))
    return copy_interleaved(copy, team > 1);
  if (team == 1) {
    for (Index channel = 0; channel < channels.count; ++channel) copy_channel(copy, channel);
    return;
  }
  // Each thread takes the cells that it is likely to compute.
  const int axis = places_in(copy.cells[kZ]) >= team ? kZ : (places_in(copy.cells[kY]) >= team ? kY : kX);
#pragma omp parallel for num_threads(team) schedule(static)
  for (int share = 0; share < team; ++share) {
    RangeCopy own = copy;
    own.cells[axis] = share_of(copy.cells[axis], share, team);
    for (Index channel = 0; channel < channels.count && !own.cells[axis].empty(); ++channel)
      copy_channel(own, channel);
  }
}

}  // namespace fp64sim
