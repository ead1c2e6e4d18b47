#include "io/arrays/array.hpp"

#include <algorithm>
#include <numeric>

namespace fp64sim {
namespace {

struct Walk {
  Index count;
  Index stride;
};

double* gather(const double* from, std::span<const Walk> walks, double* to) {
  if (walks.empty()) {
    *to++ = *from;
  } else if (walks.size() == 1) {
    for (Index i = 0; i < walks[0].count; ++i) *to++ = from[i * walks[0].stride];
  } else {
    for (Index i = 0; i < walks[0].count; ++i) to = gather(from + i * walks[0].stride, walks.subspan(1), to);
  }
  return to;
}

}  // namespace

Index element_count(const Extents& shape) {
  constexpr Index kMost = Index{1} << 62;
  Index count = 1;
  for (const Index length : shape) count = length > 0 && count > kMost / length ? kMost : count * length;
  return count;
}

Array::Array(Extents shape, Extents chunk, std::function<Reader()> open)
    : shape_(std::move(shape)),
      chunk_(std::move(chunk)),
      place_in_file_(shape_.size()),
      open_(std::move(open)) {
  std::iota(place_in_file_.begin(), place_in_file_.end(), 0);
}

Array Array::transposed(const std::vector<int>& order) const {
  Array result = *this;
  for (int axis = 0; axis < axes(); ++axis) {
    result.shape_[axis] = shape_[order[axis]];
    result.chunk_[axis] = chunk_[order[axis]];
    result.place_in_file_[axis] = place_in_file_[order[axis]];
  }
  return result;
}

Array::Reader Array::open() const {
  if (std::is_sorted(place_in_file_.begin(), place_in_file_.end())) return open_();
  return [read = open_(), places = place_in_file_, staged = std::vector<double>()](
             const Region& region, std::span<double> values) mutable {
    Region stored = region;
    for (std::size_t axis = 0; axis < places.size(); ++axis) {
      stored.start[places[axis]] = region.start[axis];
      stored.count[places[axis]] = region.count[axis];
    }
    staged.resize(values.size());
    read(stored, staged);
    std::vector<Walk> walks;
    for (const int place : places) {
      const Index stride = element_count({stored.count.begin() + place + 1, stored.count.end()});
      if (stored.count[place] != 1) walks.push_back({stored.count[place], stride});
    }
    gather(staged.data(), walks, values.data());
  };
}

std::vector<double> Array::values() const {
  std::vector<double> all(element_count(shape_));
  open()({Extents(shape_.size()), shape_}, all);
  return all;
}

}  // namespace fp64sim
