#include "engine/analysis/stability.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <complex>
#include <map>
#include <numbers>

namespace fp64sim {
namespace {

using Complex = std::complex<double>;

constexpr Index kWaves = 32;  // along an axis; among them are those of 2 and of 4 cells

using Taps = std::vector<WeightedOffset>;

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

Amplification frozen_amplification(const LinearStep& step, const std::vector<double>& coefficients,
                                   bool vary) {
  std::array<Taps, 2> levels;
  for (std::size_t read = 0; read < coefficients.size(); ++read) {
    const auto& [level, taps] = step.reads()[read];
    for (const WeightedOffset& tap : taps)
      levels[level].push_back({tap.offset, coefficients[read] * tap.weight});
  }
  Index3 waves{};
  for (const int axis : {kZ, kY, kX}) waves[axis] = step.problem().grid.shape[axis] == 1 ? 1 : kWaves;
  std::vector<Complex> now = spectrum(levels[0], waves);
  std::vector<Complex> before = spectrum(levels[1], waves);
  // In a wave equation, a first derivative with a varying coefficient, such as 1/r, changes a wave's height
  // from place to place. Frozen, it would pass for growth in time.
  if (vary && before[0].real() < -1e-6) {
    for (Complex& value : now) value.imag(0);
    for (Complex& value : before) value.imag(0);
  }
  // A root above 1 on the real line: the uniform field grows without changing sign.
  const bool grows = (now[0] + before[0]).real() > 1;
  Amplification result{0, grows ? growth(now[0], before[0]) : 1};
  for (std::size_t i = 0; i < now.size(); ++i)
    result.largest = std::max(result.largest, growth(now[i], before[i]));
  return result;
}

}  // namespace

std::optional<Amplification> amplification(const LinearStep& step, const CellSamples& samples) {
  if (samples.cells.empty()) return std::nullopt;
  const std::vector<Column> columns = step.coefficients(samples);
  std::map<std::vector<double>, Index3> distinct;
  for (std::size_t i = 0; i < samples.cells.size(); ++i) {
    std::vector<double> coefficients;
    coefficients.reserve(columns.size());
    for (const Column& column : columns) coefficients.push_back(column[i]);
    if (std::ranges::all_of(coefficients, [](double value) { return std::isfinite(value); })) {
      distinct.emplace(std::move(coefficients), samples.cells[i]);
    }
  }
  std::optional<Amplification> worst;
  for (const auto& [coefficients, cell] : distinct) {
    Amplification found = frozen_amplification(step, coefficients, !step.has_constant_coefficients());
    if (!step.has_constant_coefficients()) found.cell = cell;
    if (!worst || found.largest / found.allowed > worst->largest / worst->allowed) worst = found;
  }
  return worst;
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
