#include "io/config/gradient/recipes.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/ir/algebra.hpp"

namespace fp64sim {
namespace {

std::vector<int> long_axes_in_file_order(const Array& array) {
  std::vector<int> axes;
  for (int axis = 0; axis < array.axes(); ++axis) {
    if (array.shape()[axis] > 1) axes.push_back(axis);
  }
  std::ranges::sort(axes, {}, [&](int axis) { return array.place_in_file(axis); });
  return axes;
}

}  // namespace

FileOrder::FileOrder(const Array& stored, const Array& used)
    : shape_(stored.shape()), walks_(used.axes(), {1, 0}) {
  const std::vector<int> theirs = long_axes_in_file_order(stored), ours = long_axes_in_file_order(used);
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const Index count = shape_[theirs[i]];
    const Index stride = element_count({shape_.begin() + theirs[i] + 1, shape_.end()});
    const bool is_reversed = stored.is_reversed(theirs[i]) != used.is_reversed(ours[i]);
    walks_[used.axes() - 1 - ours[i]] = {count, is_reversed ? -stride : stride};
    if (is_reversed) first_ += (count - 1) * stride;
  }
}

Index FileOrder::place_in_file(Index used) const {
  Index place = first_;
  for (const auto& [count, stride] : walks_) place += std::exchange(used, used / count) % count * stride;
  return place + used;
}

std::vector<double> FileOrder::to_file(std::span<const double> used) const {
  std::vector<double> stored(used.size());
  for (Index i = 0; i < std::ssize(used); ++i) stored[place_in_file(i)] = used[i];
  return stored;
}

std::vector<double> FileOrder::from_file(std::span<const double> stored) const {
  std::vector<double> used(stored.size());
  for (Index i = 0; i < std::ssize(used); ++i) used[i] = stored[place_in_file(i)];
  return used;
}

TermPtr gaussian_line(const TermPtr& sigma, double spacing, Index radius, Index order) {
  using algebra::Expression;
  std::vector<double> offsets(2 * radius + 1);
  std::iota(offsets.begin(), offsets.end(), static_cast<double>(-radius));
  const auto taps = static_cast<int>(offsets.size());
  const Expression sigmas =
      Expression(algebra::make_term(term::Constant{offsets}, {}, taps)) * spacing / sigma;
  const Expression bell = algebra::applied(Op::exp, {-0.5 * sigmas * sigmas});
  Expression before = 0, hermite = 1;
  for (Index n = 0; n < order; ++n)
    before = std::exchange(hermite, sigmas * hermite - static_cast<double>(n) * before);
  return (bell / algebra::make_term(term::ChannelSum{}, {bell.term}) * hermite /
          algebra::applied(Op::pow, {sigma, static_cast<double>(order)}))
      .term;
}

}  // namespace fp64sim
