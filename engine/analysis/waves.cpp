#include "engine/analysis/waves.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/expr/op.hpp"

namespace fp64sim {
namespace {

constexpr double kSingular = 1e300;

// An eigenvalue is the sum of its positive terms less that of the others, and both sums grow towards shorter
// waves. So the corners of a box of waves bound all of it, and most boxes need no closer look.
class CancellationSearch {
 public:
  struct Sums {
    double positive = 0, negative = 0;
    double size() const { return positive + negative; }
  };

  CancellationSearch(const TransformSolve& solve, const Index3& shape, std::span<const double> coefficients)
      : solve_(solve), shape_(shape), coefficients_(coefficients) {}

  Sums at(const Index3& wave) const {
    Real3 s{};
    for (int axis = 0; axis < 3; ++axis)
      s[axis] = Waves{shape_[axis], solve_.ends[axis]}.second_difference(wave[axis]);
    Sums sums;
    for (std::size_t i = 0; i < coefficients_.size(); ++i) {
      double term = coefficients_[i];
      for (int axis = 0; axis < 3; ++axis) {
        for (Index power = 0; power < solve_.powers[i][axis]; ++power) term *= s[axis];
      }
      (term > 0 ? sums.positive : sums.negative) += std::abs(term);
    }
    return sums;
  }

  // The least share of its terms' sizes that an eigenvalue keeps, from `first` to `last` inclusive.
  double least_share(const Index3& first, const Index3& last) {
    const Sums low = at(first), high = at(last);
    if (high.positive == 0 || high.negative == 0) return least_;
    for (const Sums& corner : {low, high}) {
      if (corner.size() > 0)
        least_ = std::min(least_, std::abs(corner.positive - corner.negative) / corner.size());
    }
    const auto excess = [](double a, double b) { return (a - b) / (a + b); };
    const double bound = std::max(excess(low.positive, high.negative), excess(low.negative, high.positive));
    if (least_ == 0 || first == last || !(bound < least_ / 2)) return least_;
    const Index3 lengths = last - first;
    const auto axis = std::ranges::max_element(lengths) - lengths.begin();
    Index3 end_of_lower = last, start_of_upper = first;
    end_of_lower[axis] = first[axis] + lengths[axis] / 2;
    start_of_upper[axis] = end_of_lower[axis] + 1;
    least_share(first, end_of_lower);
    return least_share(start_of_upper, last);
  }

 private:
  const TransformSolve& solve_;
  Index3 shape_;
  std::span<const double> coefficients_;
  double least_ = 1;
};

}  // namespace

Index Waves::half_cells_to_end(int side) const {
  if (ends[side] == End::odd_at_ghost) return 2;
  return ends[side] == End::even_at_wall || ends[side] == End::odd_at_wall ? 1 : 0;
}

Index Waves::period() const {
  return is_periodic() ? cells : 2 * (cells - 1) + half_cells_to_end(0) + half_cells_to_end(1);
}

Index Waves::half_turns(Index wave) const {
  return is_periodic() ? (wave + 1) / 2 * 2 : 2 * wave + (is_odd(0) ? 1 : 0) + (is_odd(1) ? 1 : 0);
}

double Waves::second_difference(Index wave) const {
  if (half_turns(wave) == 0) return 0;
  const double share = static_cast<double>(half_turns(wave)) / static_cast<double>(period());
  const double chord = 2 * apply(Op::sin, std::numbers::pi / 2 * share);
  return chord * chord;
}

bool has_differences(const TransformSolve& solve, int axis) {
  return std::ranges::any_of(solve.powers, [&](const Index3& powers) { return powers[axis] > 0; });
}

std::vector<int> transformed_axes(const TransformSolve& solve, const Index3& shape) {
  std::vector<int> axes;
  for (const int axis : {kX, kY, kZ}) {
    if (shape[axis] > 1 && has_differences(solve, axis)) axes.push_back(axis);
  }
  return axes;
}

Conditioning conditioning(const TransformSolve& solve, const Index3& shape,
                          std::span<const double> coefficients) {
  CancellationSearch search(solve, shape, coefficients);
  Index3 last{};
  for (const int axis : transformed_axes(solve, shape)) last[axis] = shape[axis] - 1;
  const double largest = search.at(last).size();
  if (largest == 0 || !std::isfinite(largest)) return {};
  double smallest = search.at({}).size();
  if (smallest == 0) {
    smallest = largest;
    for (int axis = 0; axis < 3; ++axis) {
      Index3 next{};
      next[axis] = 1;
      if (shape[axis] > 1) smallest = std::min(smallest, search.at(next).size());
    }
  }
  if (smallest == 0) return {kSingular, kSingular};
  const double cancellation = std::min(1 / search.least_share({}, last), kSingular);
  return {std::min(cancellation * (largest / smallest), kSingular), cancellation};
}

}  // namespace fp64sim
