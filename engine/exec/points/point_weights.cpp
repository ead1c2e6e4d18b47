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

// Under the other rules the first ghost is a copy of the cell beside it, or there is none.
bool has_ghost_of_its_own(const Face& face) {
  return face.value || face.rule == Rule::zero || face.rule == Rule::mirror;
}

// In cells from the first centre. With `snaps`, a point that misses a centre or a wall only by rounding lies
// on it.
double place_along(int axis, const Grid& grid, const Field& field, const Point& point, bool snaps) {
  const double place = (point[axis] - grid.origin[axis]) / grid.spacing[axis] - 0.5;
  if (!snaps) return place;
  const double rounding = 4 * std::numeric_limits<double>::epsilon() *
                          (std::abs(point[axis]) + std::abs(grid.origin[axis])) / grid.spacing[axis];
  const double wall = place < 0 ? -0.5 : static_cast<double>(grid.shape[axis]) - 0.5;
  if (std::abs(place - std::round(place)) <= rounding) return std::round(place);
  return field.faces[axis][0].rule != Rule::periodic && std::abs(place - wall) <= rounding ? wall : place;
}

}  // namespace

PointWeights::PointWeights(const Grid& grid, const Field& field, const Point& point,
                           Interpolation interpolation, Use use) {
  Real3 places{};
  for (int axis = 0; axis < 3; ++axis) {
    places[axis] =
        place_along(axis, grid, field, point, use == Use::probe || interpolation == Interpolation::sinc);
    if (use == Use::source || grid.shape[axis] == 1) continue;
    const auto& [low, high] = field.faces[axis];
    has_ghosts_ |= (places[axis] < 0 && has_ghost_of_its_own(low)) ||
                   (places[axis] > static_cast<double>(grid.shape[axis] - 1) && has_ghost_of_its_own(high));
  }
  for (int axis = 0; axis < 3; ++axis) {
    const Index length = grid.shape[axis];
    if (field.faces[axis][0].rule == Rule::periodic && length > 1) {
      split(axis, places[axis], radius_of(interpolation), length);
      continue;
    }
    const auto beyond = [&](int side) {
      return has_ghosts_ && length > 1 && field.faces[axis][side].rule != Rule::none ? 0.5 : 0.0;
    };
    const double place = std::clamp(places[axis], -beyond(0), static_cast<double>(length - 1) + beyond(1));
    const auto below = static_cast<Index>(std::floor(place));
    split(axis, place, std::min({radius_of(interpolation), below + 1, length - 1 - below}), std::nullopt);
  }
}

void PointWeights::split(int axis, double place, Index radius, std::optional<Index> period) {
  const double fraction = place - std::floor(place);
  const bool is_linear = radius <= 1 || fraction == 0 || fraction == 1;
  const Index side = is_linear ? 1 : radius;
  const Weights weights = is_linear ? Weights{1 - fraction, fraction} : windowed_sinc(fraction, radius);
  const Index first = static_cast<Index>(std::floor(place)) + 1 - side;
  for (Index i = 0; i < 2 * side; ++i) {
    if (weights[i] != 0)
      parts_[axis][counts_[axis]++] = {period ? wrap(first + i, *period) : first + i, weights[i]};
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
