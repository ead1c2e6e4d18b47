// The arithmetic of a real line's sine, cosine or Fourier transform, which all three backends compile after
// fourier.hpp. The way back is the transpose of the way there, so both take the same tables.
//
// The `Tile` also has
//   part(number, line)                  as RealLines counts them
//   load_each(array, length, put)       calls put(j, line, value) for all values of its lines, and waits
//   store_each(array, length, get)      sets those to get(j, line)
//   row, along_row(table, line)         its place on the plane's first axis; a line's entry by the second
#ifndef FP64SIM_REAL_FOURIER
#define FP64SIM_REAL_FOURIER

namespace fp64sim::fourier {

template <class Tile>
class RealTransform {
 public:
  // Each stage is written once, since each use would be compiled again.
  static FP64SIM_INLINE void run(const RealLines& real, const Tile& tile) {
    const FourierLines& lines = real.lines;
    load(real, tile);
    for (int back = lines.forward != 0 ? 0 : 1; back <= (lines.inverse != 0 ? 1 : 0); ++back) {
      if (back != 0 && lines.forward != 0) divide(real, tile);
      clear(back != 0 && lines.forward != 0 ? real.waves : real.reads, real, tile);
      if (back != 0) mix<true>(real, tile);
      if (back == 0 && lines.twist != nullptr) Fft::template turn<false>(lines.twist, lines.length, tile);
      if (back == 0 || real.chirp != nullptr) Fft::forward(lines, tile);
      if (back == 0 && real.chirp != nullptr) Fft::template turn<false>(real.chirp, lines.length, tile);
      if (back != 0 && real.chirp != nullptr) Fft::template turn<true>(real.chirp, lines.length, tile);
      if (back != 0 || real.chirp != nullptr) Fft::inverse(lines, tile);
      if (back != 0 && lines.twist != nullptr) Fft::template turn<true>(lines.twist, lines.length, tile);
      if (back == 0) mix<false>(real, tile);
    }
    store(real, tile);
  }

 private:
  using Fft = Transform<Tile>;
  using Number = typename Tile::Number;
  using Place = RealLines::Place;

  static FP64SIM_INLINE void load(const RealLines& real, const Tile& tile) {
    const Place* places = real.reads;
    tile.load_each(real.lines.from, real.cells, [&](long long j, int line, Number value) {
      *tile.part(places[j].part, line) = Tile::splat(places[j].factor) * value;
    });
  }

  static FP64SIM_INLINE void store(const RealLines& real, const Tile& tile) {
    const Place* places = real.writes;
    tile.store_each(real.lines.to, real.cells, [&](long long j, int line) {
      return Tile::splat(places[j].factor) * *tile.part(places[j].part, line);
    });
  }

  // The parts that hold none of the line's values.
  static FP64SIM_INLINE void clear(const Place* places, const RealLines& real, const Tile& tile) {
    const Place* others = places + real.cells;
    const long long count = 2 * real.lines.length - real.cells;
    if (count > 0)
      tile.each(1, count,
                [&](long long, long long j, int line) { *tile.part(others[j].part, line) = Number{}; });
  }

  // Where the two elements are one, the first must be written last.
  template <bool transposed>
  static FP64SIM_INLINE void mix(const RealLines& real, const Tile& tile) {
    const RealLines::Mixing* mixings = real.mixings;
    tile.each(1, real.mixing_count, [&](long long, long long j, int line) {
      const RealLines::Mixing& mixing = mixings[j];
      Number* const first = tile.at(mixing.elements[0], line);
      Number* const second = tile.at(mixing.elements[1], line);
      const Number given[4] = {*first, first[tile.imaginary], *second, second[tile.imaginary]};
      Number sums[4];
      FP64SIM_UNROLLED for (int i = 0; i < 4; ++i) {
        const auto entry = [&](int k) {
          return Tile::splat(transposed ? mixing.matrix[k][i] : mixing.matrix[i][k]);
        };
        sums[i] = entry(0) * given[0];
        FP64SIM_UNROLLED for (int k = 1; k < 4; ++k) sums[i] = Tile::fma(entry(k), given[k], sums[i]);
      }
      *second = sums[2];
      second[tile.imaginary] = sums[3];
      *first = sums[0];
      first[tile.imaginary] = sums[1];
    });
  }

  // Each line first gets its polynomial in the last variable. The other two enter alike, so it makes no
  // difference which of them a backend stores closest.
  static FP64SIM_INLINE void divide(const RealLines& real, const Tile& tile) {
    const long long polynomial = 2 * real.lines.length, degree = real.degree;
    tile.each(1, degree + 1, [&](long long, long long power, int line) {
      const Number first = Tile::splat(real.variables[0][tile.row]),
                   second = tile.along_row(real.variables[1], line);
      Number sum{};
      for (int term = 0; term < real.terms; ++term) {
        if (real.powers[term][2] != power) continue;
        const Number product = raised(first, real.powers[term][0]) * raised(second, real.powers[term][1]);
        sum = Tile::fma(Tile::splat(real.coefficients[term]), product, sum);
      }
      *tile.part(polynomial + power, line) = sum;
    });
    const Place* waves = real.waves;
    const double* variable = real.variables[2];
    tile.each(1, real.cells, [&](long long, long long j, int line) {
      Number eigenvalue = *tile.part(polynomial + degree, line);
      for (long long power = degree; power-- > 0;)
        eigenvalue = Tile::fma(eigenvalue, Tile::splat(variable[j]), *tile.part(polynomial + power, line));
      Number* amplitude = tile.part(waves[j].part, line);
      *amplitude = eigenvalue == Number{} ? Number{} : *amplitude / eigenvalue;
    });
  }

  static FP64SIM_INLINE Number raised(Number base, int power) {
    Number result = Tile::splat(1);
    for (int i = 0; i < power; ++i) result = result * base;
    return result;
  }
};

}  // namespace fp64sim::fourier

#endif
