#include "engine/ir/weights.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <utility>

namespace fp64sim {
namespace {

// n (n - step) (n - 2 step) ...
double factorial(int n, int step = 1) { return n <= 1 ? 1 : n * factorial(n - step, step); }

// Up to order 16 the numerators and denominators below are exact, so each weight is rounded once.
std::vector<double> central_differences(int degree, int half) {
  constexpr Index kDenominator = Index{840} * 840;  // a multiple of every k^2
  std::vector<double> line(2 * half + 1);
  Index inverse_squares = 0;
  for (int k = 1; k <= half; ++k) {
    const double numerator = (k % 2 == 1 ? degree : -degree) * factorial(half) * factorial(half);
    line[half + k] = numerator / ((degree == 1 ? k : k * k) * factorial(half - k) * factorial(half + k));
    line[half - k] = degree == 1 ? -line[half + k] : line[half + k];
    inverse_squares += kDenominator / k / k;
  }
  if (degree == 2) line[half] = -2 * static_cast<double>(inverse_squares) / kDenominator;
  return line;
}

std::vector<double> staggered_differences(int half) {
  std::vector<double> line(2 * static_cast<std::size_t>(half));
  const double odd_product = factorial(2 * half - 1, 2);
  for (int k = 1; k <= half; ++k) {
    const double denominator = (2 * k - 1) * (2 * k - 1) * factorial(half + k - 1) * factorial(half - k);
    line[half + k - 1] =
        std::ldexp((k % 2 == 1 ? 1 : -1) * odd_product * odd_product / denominator, 2 - 2 * half);
    line[half - k] = -line[half + k - 1];
  }
  return line;
}

void divide(std::vector<double>& values, double divisor) {
  for (double& value : values) value /= divisor;
}

void divide_by_sum(std::vector<double>& line) {
  divide(line, std::accumulate(line.begin(), line.end(), 0.0));
}

// The n-th derivative of a Gaussian is He_n(-x / sigma) / sigma^n times the Gaussian, with Hermite's
// polynomial He. A kernel reads at +x where a convolution reads at -x.
void differentiate(std::vector<double>& line, Index order, double sigma_in_cells, double spacing) {
  const Index radius = std::ssize(line) / 2;
  for (Index k = -radius; k <= radius; ++k) {
    const double sigmas = k == 0 ? 0 : static_cast<double>(k) / sigma_in_cells;
    double before = 1, hermite = sigmas;
    for (Index n = 1; n < order; ++n)
      before = std::exchange(hermite, sigmas * hermite - static_cast<double>(n) * before);
    line[k + radius] *=
        radius == 0 ? 0 : hermite / fold(Op::pow, sigma_in_cells * spacing, static_cast<double>(order));
  }
}

// a + b, rounded to the 64 bits of x86's long double. AArch64's has 113, which would give other weights.
long double add_in_64_bits(long double a, long double b) {
  constexpr int kBits = 64;
  const long double sum = a + b;
  if constexpr (std::numeric_limits<long double>::digits == kBits) return sum;
  const long double b_part = sum - a;
  const long double lost = (a - (sum - b_part)) + (b - b_part);
  int exponent = 0;
  const long double scaled = std::ldexp(std::frexp(sum, &exponent), kBits);
  const long double below = std::floor(scaled);
  // What the first rounding lost decides a tie that it made.
  if (lost != 0 && scaled - below == 0.5L) return std::ldexp(lost > 0 ? below + 1 : below, exponent - kBits);
  return std::ldexp(std::nearbyint(scaled), exponent - kBits);
}

// Of every `step`-th weight.
long double wide_sum(std::span<const double> weights, std::size_t step) {
  long double sum = 0;
  for (std::size_t i = 0; i < weights.size(); i += step) sum = add_in_64_bits(sum, weights[i]);
  return sum;
}

long double wide_sum_of_sizes(std::span<const double> weights, std::size_t step = 1) {
  long double sum = 0;
  for (std::size_t i = 0; i < weights.size(); i += step) sum = add_in_64_bits(sum, std::abs(weights[i]));
  return sum;
}

// The values as [outer][tap][inner], with each tap added into its place among `length`, if it has one.
std::vector<double> gathered(const std::vector<double>& values,
                             const std::vector<std::optional<Index>>& places, Index length, Index inner) {
  const Index taps = std::ssize(places);
  std::vector<double> result(values.size() / taps * length);
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (const std::optional<Index>& place = places[i / inner % taps])
      result[(i / inner / taps * length + *place) * inner + i % inner] += values[i];
  }
  return result;
}

// How many weights lie between two neighbouring taps along the axis.
Index tap_stride(const Stencil& stencil, int axis) {
  Index3 next{};
  next[axis] = 1;
  return stencil.place_of(next, {});
}

Index count_non_zero(const std::vector<double>& weights) {
  return std::ssize(weights) - std::ranges::count(weights, 0.0);
}

}  // namespace

Stencil dense(std::span<const Index> shape, std::vector<double> weights) {
  Stencil stencil;
  stencil.shape = {shape[0], shape[1], shape[2]};
  stencil.mixes_channels = shape.size() == 5;
  if (stencil.mixes_channels) {
    stencil.inputs = static_cast<int>(shape[3]);
    stencil.outputs = static_cast<int>(shape[4]);
  }
  stencil.weights = std::move(weights);
  stencil.center = same_padding_center(stencil);
  return stencil;
}

Stencil laplacian(const Grid& grid, int order) {
  const std::vector<double> line = central_differences(2, order / 2);
  Index3 shape{};
  for (const int axis : {kZ, kY, kX}) shape[axis] = grid.shape[axis] == 1 ? 1 : order + 1;
  const Index3 stride{shape[kY] * shape[kX], shape[kX], 1};
  std::vector<double> weights(product(shape));
  for (const int axis : {kZ, kY, kX}) {
    for (int k = 0; shape[axis] > 1 && k <= order; ++k) {
      weights[product(shape) / 2 + (k - order / 2) * stride[axis]] +=
          line[k] / (grid.spacing[axis] * grid.spacing[axis]);
    }
  }
  return dense(shape, std::move(weights));
}

Stencil derivative(const Grid& grid, int axis, int degree, int order, Stagger stagger) {
  Index3 shape{1, 1, 1};
  if (grid.shape[axis] == 1) return dense(shape, {0});
  std::vector<double> line =
      stagger == Stagger::none ? central_differences(degree, order / 2) : staggered_differences(order / 2);
  divide(line, fold(Op::pow, grid.spacing[axis], degree));
  shape[axis] = std::ssize(line);
  Stencil stencil = dense(shape, std::move(line));
  if (stagger == Stagger::backward) ++stencil.center[axis];
  return stencil;
}

Stencil separable(std::array<std::vector<double>, 3> lines) {
  const Index3 shape{std::ssize(lines[kZ]), std::ssize(lines[kY]), std::ssize(lines[kX])};
  Stencil stencil = dense(shape, {});
  stencil.factors = std::move(lines);
  std::vector<double> weights(is_too_wide_to_multiply_out(shape) ? 0 : product(shape));
  for (Index i = 0; i < std::ssize(weights); ++i) weights[i] = stencil.weight(cell_at(i, shape));
  stencil.weights = std::move(weights);
  return stencil;
}

Stencil gaussian(const Real3& sigma_in_cells, const Index3& radius, const Index3& order,
                 const Real3& spacing) {
  std::array<std::vector<double>, 3> lines;
  for (const int axis : {kZ, kY, kX}) {
    for (Index k = -radius[axis]; k <= radius[axis]; ++k) {
      const double sigmas = k == 0 ? 0 : static_cast<double>(k) / sigma_in_cells[axis];
      lines[axis].push_back(apply(Op::exp, -0.5 * sigmas * sigmas));
    }
    divide_by_sum(lines[axis]);
    if (order[axis] > 0) differentiate(lines[axis], order[axis], sigma_in_cells[axis], spacing[axis]);
  }
  return separable(std::move(lines));
}

Stencil box_mean(const Index3& radius) {
  std::array<std::vector<double>, 3> lines;
  for (const int axis : {kZ, kY, kX}) {
    lines[axis].assign(2 * radius[axis] + 1, 1);
    divide_by_sum(lines[axis]);
  }
  return separable(std::move(lines));
}

Stencil filled(std::span<const Index> shape, double weight) {
  using Line = std::vector<double>;
  if (shape.size() == 3) return separable({Line(shape[kZ], 1), Line(shape[kY], 1), Line(shape[kX], weight)});
  return dense(shape,
               Line(std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>()), weight));
}

Stencil adjoint(const Stencil& stencil) {
  Stencil result = stencil;
  std::swap(result.inputs, result.outputs);
  const Index inputs = stencil.inputs;
  const Index outputs = stencil.outputs;
  for (Index tap = 0; tap < std::ssize(stencil.weights) / (inputs * outputs); ++tap) {
    for (Index in = 0; in < inputs; ++in) {
      for (Index out = 0; out < outputs; ++out) {
        result.weights[(tap * outputs + out) * inputs + in] =
            stencil.weights[(tap * inputs + in) * outputs + out];
      }
    }
  }
  flip(result);
  result.center = stencil.offset(stencil.shape - Index3{1, 1, 1});
  return result;
}

Stencil::Origin own_origin(const Stencil& stencil, int number) {
  Stencil::Origin origin{number};
  for (const int axis : {kZ, kY, kX}) {
    origin.places[axis].resize(stencil.shape[axis]);
    std::iota(origin.places[axis].begin(), origin.places[axis].end(), 0);
  }
  return origin;
}

Stencil with_taps_moved(const Stencil& stencil, int axis,
                        const std::function<std::optional<Index>(Index offset)>& new_offset) {
  std::vector<std::optional<Index>> places;
  std::set<Index> offsets;
  for (Index tap = 0; tap < stencil.shape[axis]; ++tap) {
    const auto& offset = places.emplace_back(new_offset(tap * stencil.dilation[axis] - stencil.center[axis]));
    if (offset) offsets.insert(*offset);
  }
  if (offsets.empty()) offsets.insert(0);
  const Index first = *offsets.begin();
  Index step = offsets.size() == 1 ? 1 : 0;
  for (const Index offset : offsets) step = std::gcd(step, offset - first);
  for (std::optional<Index>& place : places) {
    if (place) place = (*place - first) / step;
  }
  const Index length = (*offsets.rbegin() - first) / step + 1;
  Stencil result = stencil;
  if (stencil.factors) {
    std::array<std::vector<double>, 3> lines = *stencil.factors;
    lines[axis] = gathered(lines[axis], places, length, 1);
    Stencil multiplied = separable(std::move(lines));
    result.factors = std::move(multiplied.factors);
    result.weights = std::move(multiplied.weights);
  } else {
    result.weights = gathered(stencil.weights, places, length, tap_stride(stencil, axis));
  }
  if (result.origin) {
    for (Index& place : result.origin->places[axis]) place = place < 0 ? -1 : places[place].value_or(-1);
  }
  result.shape[axis] = length;
  result.dilation[axis] = step;
  result.center[axis] = -first;
  return result;
}

Stencil factors_along(const Stencil& stencil, const std::array<bool, 3>& axes) {
  std::array<std::vector<double>, 3> lines = stencil.factors.value();
  Index3 center = stencil.center;
  std::optional<Stencil::Origin> origin = stencil.origin;
  for (const int axis : {kZ, kY, kX}) {
    if (axes[axis]) continue;
    if (origin) origin->places[axis].clear();
    lines[axis] = {1};
    center[axis] = 0;
  }
  Stencil result = separable(std::move(lines));
  result.dilation = stencil.dilation;
  result.center = center;
  result.varies = stencil.varies;
  result.origin = std::move(origin);
  return result;
}

Index3 same_padding_center(const Stencil& stencil) {
  Index3 center{};
  for (const int axis : {kZ, kY, kX}) center[axis] = (stencil.shape[axis] - 1) * stencil.dilation[axis] / 2;
  return center;
}

void flip(Stencil& stencil) {
  const Index per_tap = Index{stencil.inputs} * stencil.outputs;
  std::reverse(stencil.weights.begin(), stencil.weights.end());
  for (auto tap = stencil.weights.begin(); tap != stencil.weights.end(); tap += per_tap) {
    std::reverse(tap, tap + per_tap);
  }
  if (!stencil.factors) return;
  for (std::vector<double>& line : *stencil.factors) std::reverse(line.begin(), line.end());
}

bool normalize(Stencil& stencil) {
  constexpr long double kLeastShare = 1e-3L;
  const auto cancel = [&](long double sum, long double sizes) {
    return sum == 0 || std::abs(sum) < kLeastShare * sizes;
  };
  std::vector<double>& weights = stencil.weights;
  if (weights.empty()) {
    long double sum = 1;
    for (const std::vector<double>& line : stencil.factors.value()) sum *= wide_sum(line, 1);
    if (cancel(sum, sum_of_sizes(stencil))) return false;
  }
  for (int out = 0; out < stencil.outputs && !weights.empty(); ++out) {
    const std::span into_output = std::span(weights).subspan(out);
    const long double sum = wide_sum(into_output, stencil.outputs);
    if (cancel(sum, wide_sum_of_sizes(into_output, stencil.outputs))) return false;
    for (std::size_t i = out; i < weights.size(); i += stencil.outputs)
      weights[i] /= static_cast<double>(sum);
  }
  if (stencil.factors) std::for_each(stencil.factors->begin(), stencil.factors->end(), divide_by_sum);
  return true;
}

void scale(Stencil& stencil, double factor) {
  for (double& weight : stencil.weights) weight *= factor;
  if (!stencil.factors) return;
  for (double& weight : (*stencil.factors)[kX]) weight *= factor;
}

bool is_too_wide_to_multiply_out(const Index3& shape) { return product(shape) > Index{129} * 129 * 129; }

Index non_zero_weights(const Stencil& stencil) {
  if (stencil.factors && stencil.weights.empty()) {
    const auto& [z, y, x] = *stencil.factors;
    return count_non_zero(z) * count_non_zero(y) * count_non_zero(x);
  }
  Index count = count_non_zero(stencil.weights);
  for (const TapList& list : stencil.lists) count += count_non_zero(list.weights);
  return count;
}

std::vector<double> weight_sums(const Stencil& stencil) {
  std::vector<double> sums(static_cast<std::size_t>(stencil.inputs) * stencil.outputs);
  for (std::size_t i = 0; i < stencil.weights.size(); ++i) sums[i % sums.size()] += stencil.weights[i];
  if (!stencil.factors || !stencil.weights.empty()) return sums;
  sums[0] = 1;
  for (const std::vector<double>& line : *stencil.factors)
    sums[0] *= std::accumulate(line.begin(), line.end(), 0.0);
  return sums;
}

double sum_of_sizes(const Stencil& stencil) {
  if (!stencil.factors) return static_cast<double>(wide_sum_of_sizes(stencil.weights));
  long double sizes = 1;
  for (const std::vector<double>& line : *stencil.factors) sizes *= wide_sum_of_sizes(line);
  return static_cast<double>(sizes);
}

int parity(const Stencil& stencil, int axis) {
  const Index taps = stencil.shape[axis];
  if ((taps - 1) * stencil.dilation[axis] != 2 * stencil.center[axis]) return 0;
  const std::vector<double>& weights = stencil.factors ? (*stencil.factors)[axis] : stencil.weights;
  const Index stride = stencil.factors ? 1 : tap_stride(stencil, axis);
  for (const int sign : {1, -1}) {
    bool holds = true;
    for (Index i = 0; i < std::ssize(weights) && holds; ++i)
      holds = weights[i] == sign * weights[i + (taps - 1 - 2 * (i / stride % taps)) * stride];
    if (holds) return sign;
  }
  return 0;
}

std::vector<ChannelPair> channel_pairs(const Stencil& stencil) {
  std::vector<std::vector<bool>> has_weight(stencil.outputs, std::vector<bool>(stencil.inputs));
  for (Index i = 0; stencil.mixes_channels && i < std::ssize(stencil.weights); ++i) {
    if (stencil.weights[i] != 0) has_weight[i % stencil.outputs][i / stencil.outputs % stencil.inputs] = true;
  }
  for (const TapList& list : stencil.lists) {
    for (const TapList::Tap& tap : list.taps) {
      for (int out = 0; out < list.outputs; ++out) has_weight[list.first_output + out][tap.input] = true;
    }
  }
  std::vector<ChannelPair> pairs;
  for (int out = 0; out < stencil.outputs; ++out) {
    for (int in = 0; in < stencil.inputs; ++in) {
      if (has_weight[out][in]) pairs.push_back({in, out});
    }
    if (pairs.empty() || pairs.back().output != out) pairs.push_back({0, out});
  }
  return pairs;
}

Index3 reach(const Stencil& stencil, const Index3& shift) {
  const Index3 first = stencil.offset({}) + shift;
  const Index3 last = stencil.offset(stencil.shape - Index3{1, 1, 1}) + shift;
  return max_each(Index3{} - first, last);
}

}  // namespace fp64sim
