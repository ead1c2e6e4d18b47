#include "engine/problem/stability.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <complex>
#include <numbers>

namespace fp64sim {
namespace {

using Complex = std::complex<double>;

constexpr Index kWaves = 32;  // along an axis; among them are those of 2 and of 4 cells
constexpr std::size_t kMostTaps = 100'000;

struct Tap {
  Index3 offset;
  double weight;
};
using Taps = std::vector<Tap>;

// The step as a weighted sum of the field's cells, without what does not depend on the field.
class LinearPart {
 public:
  LinearPart(const Problem& problem, int field) : problem_(problem), field_(field) {}

  // False if the term is not linear.
  bool add(const Term& term, double factor) {
    const auto* read = std::get_if<term::FieldRead>(&term.node);
    if (read != nullptr && read->field == field_) return add_taps(*read, factor);
    const auto* apply = std::get_if<term::Apply>(&term.node);
    if (apply == nullptr) return !reads_field(term);
    const Term& left = *term.operands.front();
    const Term& right = *term.operands.back();
    if (apply->op == Op::negate) return add(left, -factor);
    if (apply->op == Op::add) return add(left, factor) && add(right, factor);
    if (apply->op == Op::subtract) return add(left, factor) && add(right, -factor);
    const auto* first = std::get_if<term::Constant>(&left.node);
    const auto* second = std::get_if<term::Constant>(&right.node);
    if (apply->op == Op::multiply && first != nullptr) return add(right, factor * first->values[0]);
    if (apply->op == Op::multiply && second != nullptr) return add(left, factor * second->values[0]);
    if (apply->op == Op::divide && second != nullptr) return add(left, factor / second->values[0]);
    return !reads_field(term);
  }

  std::array<Taps, 2> levels;

 private:
  bool reads_field(const Term& term) const {
    const auto* read = std::get_if<term::FieldRead>(&term.node);
    return (read != nullptr && read->field == field_) ||
           std::any_of(term.operands.begin(), term.operands.end(),
                       [&](const TermPtr& operand) { return reads_field(*operand); });
  }

  bool add_taps(const term::FieldRead& read, double factor) {
    const Stencil own_cell{.name = "", .weights = {1}, .factors = {}};
    const Stencil& stencil = read.stencil ? problem_.stencils[*read.stencil] : own_cell;
    taps_seen_ += stencil.weights.size();
    if (read.level > 1 || stencil.inputs > 1 || taps_seen_ > kMostTaps || !std::isfinite(factor))
      return false;
    const Index3& shape = stencil.shape;
    for (Index i = 0; i < product(shape); ++i) {
      const Index3 tap{i / shape[kX] / shape[kY], i / shape[kX] % shape[kY], i % shape[kX]};
      if (stencil.weights[i] == 0) continue;
      levels[read.level].push_back({stencil.offset(tap) + read.reads[0].shift, factor * stencil.weights[i]});
    }
    return true;
  }

  const Problem& problem_;
  int field_;
  std::size_t taps_seen_ = 0;
};

// The taps' discrete Fourier transform, an axis at a time. The uniform wave comes first.
std::vector<Complex> spectrum(const Taps& taps, const Index3& waves) {
  std::vector<Complex> values(product(waves));
  const Index3 stride{waves[kY] * waves[kX], waves[kX], 1};
  for (const auto& [offset, weight] : taps) {
    Index at = 0;
    for (const int axis : {kZ, kY, kX}) at += wrap(offset[axis], waves[axis]) * stride[axis];
    values[at] += weight;
  }
  std::array<Complex, kWaves> turn;
  for (Index k = 0; k < kWaves; ++k)
    turn[k] = std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(k) / kWaves);
  for (const int axis : {kZ, kY, kX}) {
    std::vector<Complex> transformed(values.size());
    for (Index at = 0; at < std::ssize(values); ++at) {
      if (values[at] == 0.0) continue;
      const Index cell = at / stride[axis] % waves[axis];
      for (Index k = 0; k < waves[axis]; ++k) {
        transformed[at + (k - cell) * stride[axis]] += values[at] * turn[k * cell % kWaves];
      }
    }
    values = std::move(transformed);
  }
  return values;
}

// The larger root of g^2 = now * g + before.
double growth(Complex now, Complex before) {
  const Complex root = before == 0.0 ? now : std::sqrt(now * now + 4.0 * before);
  return std::sqrt(std::max(std::norm(now + root), std::norm(now - root))) / 2;
}

double decimal(Index digits, int exponent) {
  const std::string text = fmt::format("{}e{}", digits, exponent);
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

}  // namespace

std::optional<Amplification> amplification(const Problem& problem) {
  if (problem.step.size() != 1 || problem.step[0].assignments.size() != 1) return std::nullopt;
  const auto& [field, value] = problem.step[0].assignments[0];
  LinearPart linear(problem, field);
  if (problem.fields[field].channels != 1 || !linear.add(*value, 1)) return std::nullopt;
  Index3 waves{};
  for (const int axis : {kZ, kY, kX}) waves[axis] = problem.grid.shape[axis] == 1 ? 1 : kWaves;
  const std::vector<Complex> now = spectrum(linear.levels[0], waves);
  const std::vector<Complex> before = spectrum(linear.levels[1], waves);
  // A root above 1 on the real line: the uniform field grows without changing sign.
  const bool grows = (now[0] + before[0]).real() > 1;
  Amplification result{0, grows ? growth(now[0], before[0]) : 1};
  for (std::size_t i = 0; i < now.size(); ++i)
    result.largest = std::max(result.largest, growth(now[i], before[i]));
  return result;
}

std::optional<double> largest_stable_dt(double unstable_dt,
                                        const std::function<std::optional<Amplification>(double)>& at) {
  constexpr int kMostTries = 20;
  constexpr double kShrink = 8;
  double stable = unstable_dt;
  std::optional<Amplification> found = at(stable);
  for (int tries = 0; found && found->is_unstable(); ++tries) {
    const double previous = found->largest;
    stable /= kShrink;
    found = at(stable);
    if (tries == kMostTries || (found && found->largest == previous)) return std::nullopt;
  }
  if (!found || !std::isnormal(stable / 1e4)) return std::nullopt;

  const int exponent = static_cast<int>(std::floor(std::log10(stable))) - 3;
  auto low = static_cast<Index>(stable / decimal(1, exponent));
  auto high = static_cast<Index>(kShrink) * (low + 1);
  while (high - low > 1) {
    const Index middle = (low + high) / 2;
    found = at(decimal(middle, exponent));
    (found && !found->is_unstable() ? low : high) = middle;
  }
  if (low >= 10'000) low -= low % 10;
  // Growth that merely fades below the tolerance as dt shrinks, as in forward advection, has no threshold.
  found = at(0.9 * decimal(low, exponent));
  if (!found || found->largest > found->allowed * (1 + 3e-7)) return std::nullopt;
  return decimal(low, exponent);
}

}  // namespace fp64sim
