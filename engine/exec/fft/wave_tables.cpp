#include "engine/exec/fft/wave_tables.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <span>

#include "engine/analysis/method.hpp"
#include "engine/exec/fft/fourier_weights.hpp"

namespace fp64sim {
namespace {

using Phasor = std::complex<double>;

Phasor clockwise(Index j, Index turn) { return root_of_unity(j, -turn); }

// As kernels/templates/common/fourier.hpp chooses it.
Index first_radix(Index span) { return span % 4 == 0 ? 4 : (span % 2 == 0 ? 2 : (span % 3 == 0 ? 3 : 5)); }

// Where the forward transform leaves a frequency.
Index reversed_digits(Index frequency, Index length) {
  Index place = 0;
  for (Index span = length; span > 1;) {
    const Index radix = first_radix(span);
    span /= radix;
    place += frequency % radix * span;
    frequency /= radix;
  }
  return place;
}

// That transform, plainly.
void transform_on_host(std::span<Phasor> values, std::span<const double> roots) {
  const Index length = std::ssize(values);
  const auto root = [&](Index j) { return Phasor(roots[2 * (j % length)], roots[2 * (j % length) + 1]); };
  for (Index span = length; span > 1; span /= first_radix(span)) {
    const Index radix = first_radix(span), part = span / radix;
    for (Index butterfly = 0; butterfly < length / radix; ++butterfly) {
      const Index j = butterfly % part, first = butterfly / part * span + j;
      std::array<Phasor, 5> sums{};
      for (Index k = 0; k < radix; ++k) {
        for (Index i = 0; i < radix; ++i)
          sums[k] += values[first + i * part] * root(i * k * (length / radix));
      }
      for (Index k = 0; k < radix; ++k) values[first + k * part] = sums[k] * root(j * k * (length / span));
    }
  }
}

std::vector<double> as_doubles(const std::vector<Phasor>& values) {
  std::vector<double> parts;
  for (const Phasor& value : values) parts.insert(parts.end(), {value.real(), value.imag()});
  return parts;
}

// Which of the header's steps a line takes.
struct WaveScheme {
  explicit WaveScheme(const Waves& given)
      : waves(given),
        is_folded(waves.half_cells_to_end(0) == 1 && waves.half_cells_to_end(1) == 1),
        points(is_folded ? waves.cells : waves.period()),
        is_packed(points % 2 == 0),
        elements(is_packed ? points / 2 : points),
        shift(waves.half_turns(0) % 2),
        inputs(is_packed ? ceil_div(waves.cells, 2) : waves.cells),
        outputs(is_packed ? elements : (elements + 1) / 2),
        has_chirp(fft_length(elements) != elements),
        length(has_chirp ? fft_length(inputs + outputs - 1) : elements) {}

  Phasor chirp(Index j) const { return has_chirp ? clockwise(j * j % (2 * elements), 2 * elements) : 1; }
  Index element_of(Index frequency) const {
    return has_chirp ? frequency : reversed_digits(frequency, length);
  }

  const Waves& waves;
  bool is_folded;
  Index points;  // of the real DFT
  bool is_packed;
  Index elements;  // of the complex one
  Index shift;     // 1 if each frequency has a half
  Index inputs;    // the first elements, after which all are 0
  Index outputs;   // the first frequencies, which give all the waves
  bool has_chirp;
  Index length;  // of the FFT
};

std::vector<RealLines::Place> places_of_cells(const WaveScheme& scheme) {
  const Waves& waves = scheme.waves;
  std::vector<RealLines::Place> places;
  for (Index cell = 0; cell < waves.cells; ++cell) {
    const bool is_mirrored = scheme.is_folded && cell % 2 == 1;  // about the high wall
    const Index point = is_mirrored ? scheme.points - (cell + 1) / 2 : (scheme.is_folded ? cell / 2 : cell);
    places.push_back({scheme.is_packed ? point : 2 * point, is_mirrored && waves.is_odd(1) ? -1.0 : 1.0});
  }
  return places;
}

void add_other_parts(std::vector<RealLines::Place>& places, Index length) {
  std::vector<bool> is_taken(2 * length);
  for (const RealLines::Place& place : places) is_taken[place.part] = true;
  for (Index part = 0; part < 2 * length; ++part) {
    if (!is_taken[part]) places.push_back({part, 0});
  }
}

std::vector<double> twist_of(const WaveScheme& scheme) {
  if (scheme.shift == 0 && !scheme.has_chirp) return {};
  std::vector<Phasor> twist(scheme.length);
  for (Index j = 0; j < scheme.inputs; ++j)
    twist[j] = scheme.chirp(j) * clockwise(scheme.shift * j, 2 * scheme.elements);
  return as_doubles(twist);
}

std::vector<double> chirp_spectrum(const WaveScheme& scheme, std::span<const double> roots) {
  if (!scheme.has_chirp) return {};
  std::vector<Phasor> filter(scheme.length);
  for (Index distance = 1 - scheme.inputs; distance < scheme.outputs; ++distance)
    filter[wrap(distance, scheme.length)] =
        std::conj(scheme.chirp(distance)) / static_cast<double>(scheme.length);
  transform_on_host(filter, roots);
  return as_doubles(filter);
}

// The wave's amplitude is the real part of first * Z(f) + second * Z(-f), where Z is the complex DFT.
std::array<Phasor, 2> factors_of(const WaveScheme& scheme, Index wave) {
  const Waves& waves = scheme.waves;
  const Index half_turns = waves.half_turns(wave), period = waves.period();
  const double squared_norm =
      static_cast<double>(period) / (waves.is_periodic() ? 1 : 2) / (half_turns % period == 0 ? 1 : 2);
  const Phasor i(0, 1);
  const Phasor phase = clockwise(half_turns * waves.half_cells_to_end(0), 4 * period) *
                       (waves.is_sine(wave) ? i : 1) / std::sqrt(squared_norm);
  if (!scheme.is_packed) return {phase / 2.0, std::conj(phase) / 2.0};
  const Phasor odd_points = i * clockwise(half_turns, 2 * scheme.points);
  return {phase * (1.0 - odd_points) / 2.0, std::conj(phase * (1.0 + odd_points)) / 2.0};
}

}  // namespace

WaveTables::WaveTables(const Waves& given) {
  const WaveScheme scheme(given);
  length = scheme.length;
  roots = roots_of_unity(length, -length);
  twist = twist_of(scheme);
  chirp = chirp_spectrum(scheme, roots);
  weighted_cells = cells = places_of_cells(scheme);
  if (given.ends[0] == Waves::End::even_at_cell) weighted_cells.front().factor /= 2;
  if (given.ends[1] == Waves::End::even_at_cell) weighted_cells.back().factor /= 2;
  add_other_parts(weighted_cells, length);

  // The waves of f and -f share a mixing. Unless the line is packed, Z(-f) is just the conjugate of Z(f).
  std::vector<Index> mixing_of(scheme.elements, -1), rows;
  for (Index wave = 0; wave < given.cells; ++wave) {
    const Index whole = given.half_turns(wave) / 2;
    const std::array frequencies{whole % scheme.elements, wrap(-whole - scheme.shift, scheme.elements)};
    const Index lower = std::ranges::min(frequencies),
                upper = scheme.is_packed ? std::ranges::max(frequencies) : lower;
    if (mixing_of[lower] < 0) {
      mixing_of[lower] = std::ssize(mixings);
      mixings.push_back({{scheme.element_of(lower), scheme.element_of(upper)}, {}});
      rows.push_back(0);
    }
    RealLines::Mixing& mixing = mixings[mixing_of[lower]];
    const Index row = rows[mixing_of[lower]]++;
    const std::array<Phasor, 2> factors = factors_of(scheme, wave);
    for (const int i : {0, 1}) {
      const bool is_upper = frequencies[i] != lower && scheme.is_packed;
      const bool is_conjugate = frequencies[i] != lower && !scheme.is_packed;
      const Phasor factor =
          (is_conjugate ? std::conj(factors[i]) : factors[i]) * scheme.chirp(is_upper ? upper : lower);
      mixing.matrix[row][is_upper ? 2 : 0] += factor.real();
      mixing.matrix[row][is_upper ? 3 : 1] -= factor.imag();
    }
    waves.push_back({2 * mixing.elements[row / 2] + row % 2, 1});
  }
  add_other_parts(waves, length);
}

double wave_table_bytes(const Waves& waves) {
  const WaveScheme scheme(waves);
  const Index by_element = 3 * sizeof(Phasor) + 4 * sizeof(RealLines::Place);
  const Index by_cell = sizeof(RealLines::Place) + sizeof(double);
  const Index mixings = (scheme.elements / 2 + 1) * Index{sizeof(RealLines::Mixing)};
  return static_cast<double>(scheme.length * by_element + waves.cells * by_cell + mixings);
}

}  // namespace fp64sim
