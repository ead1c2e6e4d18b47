#include "engine/exec/points/point_weights.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace fp64sim {
namespace {

using Weights = std::array<double, 2 * PointWeights::kSincRadius>;

Index radius_of(Interpolation interpolation) {
  return interpolation == Interpolation::sinc ? PointWeights::kSincRadius : 1;
}

// The Bessel function I0 of the root of `square`, by its series, which is exact to rounding up to I0(7).
double bessel_of_root(double square) {
  double sum = 1;
  for (int k = 22; k > 0; --k) sum = 1 + sum * square / (4 * k * k);
  return sum;
}

// For the `radius` cells on each side of a point that lies `fraction` above a centre.
Weights windowed_sinc(double fraction, Index radius) {
  // Kaiser's b for radius 2, 3 and 4, for waves of four cells and longer (Hicks 2002).
  constexpr std::array kWindows{2.94, 4.53, 6.31};
  const double b = kWindows[radius - 2];
  Weights weights{};
  double sum = 0;
  for (Index i = 0; i < 2 * radius; ++i) {
    const double distance = static_cast<double>(i + 1 - radius) - fraction;
    const double share = distance / static_cast<double>(radius);
    // The sinc's sine is the same for all cells but for its sign, so scaling the sum to 1 removes it.
    weights[i] = (i % 2 == 0 ? 1 : -1) / distance * bessel_of_root(b * b * (1 - share * share));
    sum += weights[i];
  }
  for (double& weight : weights) weight /= sum;
  return weights;
}

}  // namespace

PointWeights::PointWeights(const Grid& grid, const Field& field, const Point& point,
                           Interpolation interpolation, bool snaps) {
  for (int axis = 0; axis < 3; ++axis) {
    const Index length = grid.shape[axis];
    double place = (point[axis] - grid.origin[axis]) / grid.spacing[axis] - 0.5;
    const double rounding = 4 * std::numeric_limits<double>::epsilon() *
                            (std::abs(point[axis]) + std::abs(grid.origin[axis])) / grid.spacing[axis];
    if (snaps && std::abs(place - std::round(place)) <= rounding) place = std::round(place);
    Index radius = radius_of(interpolation);
    // Only on a periodic axis is there a cell beyond the outermost centre.
    if (field.faces[axis][0].rule != Rule::periodic || length == 1) {
      place = std::clamp(place, 0.0, static_cast<double>(length - 1));
      const auto below = static_cast<Index>(place);
      radius = std::min({radius, below + 1, length - 1 - below});
    }
    split(axis, place, radius, length);
  }
}

void PointWeights::split(int axis, double place, Index radius, Index length) {
  const double fraction = place - std::floor(place);
  const bool is_linear = radius <= 1 || fraction == 0 || fraction == 1;
  const Index side = is_linear ? 1 : radius;
  const Weights weights = is_linear ? Weights{1 - fraction, fraction} : windowed_sinc(fraction, radius);
  const Index first = static_cast<Index>(std::floor(place)) + 1 - side;
  for (Index i = 0; i < 2 * side; ++i) {
    if (weights[i] != 0) parts_[axis][counts_[axis]++] = {wrap(first + i, length), weights[i]};
  }
  const std::span<Part> parts = std::span(parts_[axis]).first(counts_[axis]);
  if (!std::ranges::is_sorted(parts)) std::ranges::stable_sort(parts);  // they have wrapped round
}

double most_cells_of_a_point(const Grid& grid, Interpolation interpolation) {
  Index cells = 1;
  for (const Index length : grid.shape) cells *= length == 1 ? 1 : 2 * radius_of(interpolation);
  return static_cast<double>(cells);
}

}  // namespace fp64sim
