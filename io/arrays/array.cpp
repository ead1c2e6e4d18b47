#include "io/arrays/array.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "engine/core/huge_pages.hpp"

namespace fp64sim {
namespace {

// One of the nested loops of a copy.
struct Loop {
  Index count = 1;
  Index from_step = 0;
  Index to_step = 0;
};

// There are at least two loops, and the last one writes side by side.
void run_loops(const double* from, std::span<const Loop> loops, double* to) {
  const Loop outer = loops[0], inner = loops[1];
  for (Index i = 0; i < outer.count; ++i) {
    const double* source = from + i * outer.from_step;
    double* target = to + i * outer.to_step;
    if (loops.size() > 2) {
      run_loops(source, loops.subspan(1), target);
    } else if (inner.from_step == 1) {
      std::copy_n(source, inner.count, target);
    } else {
#pragma GCC unroll 4
      for (Index j = 0; j < inner.count; ++j) target[j] = source[j * inner.from_step];
    }
  }
}

}  // namespace

double* gather(const double* from, std::span<const Walk> walks, double* to) {
  std::vector<Loop> loops;  // the innermost first
  Index count = 1;
  for (auto walk = walks.rbegin(); walk != walks.rend(); count *= walk++->count) {
    if (!loops.empty() && walk->stride == loops.back().count * loops.back().from_step) {
      loops.back().count *= walk->count;
    } else {
      loops.push_back({walk->count, walk->stride, count});
    }
  }
  loops.resize(std::max<std::size_t>(loops.size(), 2));
  std::ranges::reverse(loops);

  // Where each value of a row comes from another cache line, a few columns at a time follow the source's
  // order.
  constexpr Index kLine = 8, kColumns = 16;
  const Loop row = loops.back();
  const bool turns = std::abs(row.from_step) >= kLine && row.count > kColumns;
  if (turns) {
    std::sort(loops.begin(), loops.end() - 1,
              [](const Loop& a, const Loop& b) { return std::abs(a.from_step) > std::abs(b.from_step); });
  }
  for (Index first = 0; first < row.count; first += loops.back().count) {
    if (turns) loops.back().count = std::min(kColumns, row.count - first);
    run_loops(from + first * row.from_step, loops, to + first);
  }
  return to + count;
}

Index element_count(const Extents& shape) {
  constexpr Index kMost = Index{1} << 62;
  Index count = 1;
  for (const Index length : shape) count = length > 0 && count > kMost / length ? kMost : count * length;
  return count;
}

Array::Array(Extents shape, Extents chunk, std::function<Reader()> open, FileNotes notes,
             std::vector<Dimension> dimensions)
    : shape_(std::move(shape)),
      chunk_(std::move(chunk)),
      place_in_file_(shape_.size()),
      is_reversed_(shape_.size()),
      dimensions_(std::move(dimensions)),
      open_(std::move(open)),
      notes_(std::make_shared<const FileNotes>(std::move(notes))) {
  dimensions_.resize(shape_.size());
  std::iota(place_in_file_.begin(), place_in_file_.end(), 0);
}

Array Array::transposed(const std::vector<int>& order) const {
  Array result = *this;
  for (int axis = 0; axis < axes(); ++axis) {
    result.shape_[axis] = shape_[order[axis]];
    result.chunk_[axis] = chunk_[order[axis]];
    result.place_in_file_[axis] = place_in_file_[order[axis]];
    result.is_reversed_[axis] = is_reversed_[order[axis]];
    result.dimensions_[axis] = dimensions_[order[axis]];
  }
  return result;
}

Array Array::reversed(int axis) const {
  Array result = *this;
  result.is_reversed_[axis].flip();
  return result;
}

Array Array::at(int axis, Index index) const {
  const int place = place_in_file_[axis];
  Array result = *this;
  const auto erase_from = [axis](auto&... lists) { (lists.erase(lists.begin() + axis), ...); };
  erase_from(result.shape_, result.chunk_, result.place_in_file_, result.is_reversed_, result.dimensions_);
  for (int& other : result.place_in_file_) other -= other > place ? 1 : 0;
  result.open_ = [open = open_, place, start = is_reversed_[axis] ? shape_[axis] - 1 - index : index] {
    return [read = open(), place, start](Region region, std::span<double> values) {
      region.start.insert(region.start.begin() + place, start);
      region.count.insert(region.count.begin() + place, 1);
      read(region, values);
    };
  };
  return result;
}

Array Array::with_axis_last(int axis) const {
  std::vector<int> order(axes());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return transposed(order);
}

Array Array::with_first_axis() const {
  Array result = *this;
  result.shape_.insert(result.shape_.begin(), 1);
  result.chunk_.insert(result.chunk_.begin(), 1);
  for (int& place : result.place_in_file_) ++place;
  result.place_in_file_.insert(result.place_in_file_.begin(), 0);
  result.is_reversed_.insert(result.is_reversed_.begin(), false);
  result.dimensions_.emplace(result.dimensions_.begin());
  result.open_ = [open = open_] {
    return [read = open()](const Region& region, std::span<double> values) {
      read({{region.start.begin() + 1, region.start.end()}, {region.count.begin() + 1, region.count.end()}},
           values);
    };
  };
  return result;
}

Array Array::with_three_axes() const { return axes() >= 3 ? *this : with_first_axis().with_three_axes(); }

Array Array::with_dimension(int axis, Dimension dimension) const {
  Array result = *this;
  result.dimensions_[axis] = std::move(dimension);
  return result;
}

Array Array::kept_open(int axis, std::shared_ptr<const Index> shift) const {
  const Reader shifted = [read = std::make_shared<Reader>(open_()), place = place_in_file_[axis],
                          sign = is_reversed_[axis] ? -1 : 1,
                          shift = std::move(shift)](Region region, std::span<double> values) {
    region.start[place] += sign * *shift;
    (*read)(region, values);
  };
  Array result = *this;
  result.open_ = [shifted] { return Reader(shifted); };
  return result;
}

Array Array::noting(std::string once_ignored) const {
  Array result = *this;
  FileNotes notes = *notes_;
  notes.once_ignored.push_back(std::move(once_ignored));
  result.notes_ = std::make_shared<const FileNotes>(std::move(notes));
  return result;
}

Array::Reader Array::open() const {
  if (std::ranges::is_sorted(place_in_file_) && std::ranges::count(is_reversed_, true) == 0) return open_();
  return [read = open_(), array = *this, staged = std::vector<double>()](const Region& region,
                                                                         std::span<double> values) mutable {
    Region stored = region;
    for (int axis = 0; axis < array.axes(); ++axis) {
      const Index start = region.start[axis], count = region.count[axis];
      stored.start[array.place_in_file(axis)] =
          array.is_reversed(axis) ? array.shape_[axis] - start - count : start;
      stored.count[array.place_in_file(axis)] = count;
    }
    staged.resize(values.size());
    read(stored, staged);
    const double* first = staged.data();
    std::vector<Walk> walks;
    for (int axis = 0; axis < array.axes(); ++axis) {
      const Index count = region.count[axis];
      const Index stride =
          element_count({stored.count.begin() + array.place_in_file(axis) + 1, stored.count.end()});
      if (array.is_reversed(axis)) first += (count - 1) * stride;
      if (count != 1) walks.push_back({count, array.is_reversed(axis) ? -stride : stride});
    }
    gather(first, walks, values.data());
  };
}

std::vector<double> Array::values() const {
  std::vector<double> all = reserved_doubles(element_count(shape_));
  const Reader read = open();
  Region region{Extents(shape_.size()), shape_};
  if (!notes_->files.empty() || std::ranges::is_sorted(place_in_file_)) {
    all.resize(element_count(shape_));
    read(region, all);
    return all;
  }
  // In memory any part is quick to read, and a small one is transposed in the cache.
  region.count[0] = 1;
  std::vector<double> slice(element_count(region.count));
  for (; region.start[0] < shape_[0]; ++region.start[0]) {
    read(region, slice);
    all.insert(all.end(), slice.begin(), slice.end());
  }
  return all;
}

}  // namespace fp64sim
