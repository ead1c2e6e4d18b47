// The arithmetic of a line's transform, which all three backends compile. It fixes every rounding: the
// forward transform is a decimation in frequency, in place, and the inverse undoes its stages in the opposite
// order.
//
// A `Tile` holds some lines in `Number`s, each a double or a vector of neighbouring lines. It has
//   fma(a, b, c), splat(double)
//   each(outer, inner, work)  calls work(i, j, line) for all i and j and all its lines, and waits for them
//   at(element, line)         the real part; `step` Numbers lie between elements, `imaginary` between parts
//   read(array, imaginary, element, line)  a Complex from an array that is laid out like the lines
//   each_fetched(length, fetch, use)  calls use(j, line, fetch(j, line)) likewise, and may fetch ahead
#ifndef FP64SIM_FOURIER
#define FP64SIM_FOURIER

#ifndef FP64SIM_INLINE
#define FP64SIM_INLINE inline
#endif
#ifndef FP64SIM_INLINED  // of a lambda
#define FP64SIM_INLINED
#endif
#ifndef FP64SIM_UNROLLED
#define FP64SIM_UNROLLED
#endif

namespace fp64sim::fourier {

template <class T>
struct Complex {
  T re, im;

  FP64SIM_INLINE Complex operator+(const Complex& b) const { return {re + b.re, im + b.im}; }
  FP64SIM_INLINE Complex operator-(const Complex& b) const { return {re - b.re, im - b.im}; }
  FP64SIM_INLINE Complex plus_i(const Complex& b) const { return {re - b.im, im + b.re}; }
  FP64SIM_INLINE Complex minus_i(const Complex& b) const { return {re + b.im, im - b.re}; }
};

template <int value>
struct Radix {
  static constexpr int radix = value;
};

template <class Tile>
class Transform {
 public:
  static FP64SIM_INLINE void run(const FourierLines& lines, const Tile& tile) {
    if (lines.forward != 0) {
      if (lines.twist != nullptr) turn<false>(lines.twist, lines.length, tile);
      forward(lines, tile);
    }
    if (lines.spectrum != nullptr) multiply(lines, tile);
    if (lines.inverse == 0) return;
    inverse(lines, tile);
    if (lines.twist != nullptr) turn<true>(lines.twist, lines.length, tile);
  }

  static FP64SIM_INLINE void forward(const FourierLines& lines, const Tile& tile) {
    for (long long span = lines.length; span > 1; span /= radix_of(span)) stage<false>(lines, tile, span);
  }

  static FP64SIM_INLINE void inverse(const FourierLines& lines, const Tile& tile) {
    for (long long done = 1; done < lines.length;) {
      long long span = lines.length;
      while (span / radix_of(span) > done) span /= radix_of(span);
      stage<true>(lines, tile, done = span);
    }
  }

  // Multiplies element j by entry j of a table, or by its conjugate.
  template <bool conjugate>
  static FP64SIM_INLINE void turn(const double* table, long long length, const Tile& tile) {
    tile.each(1, length, [&](long long, long long j, int line) {
      set<conjugate>(tile, tile.at(j, line), times(get<conjugate>(tile, tile.at(j, line)), root(table, j)));
    });
  }

 private:
  using Number = typename Tile::Number;
  using Z = Complex<Number>;

  // engine/exec/fft/wave_tables.cpp knows the order of frequencies that these leave.
  static FP64SIM_INLINE int radix_of(long long span) {
    return span % 4 == 0 ? 4 : (span % 2 == 0 ? 2 : (span % 3 == 0 ? 3 : 5));
  }

  // Swapping the two parts turns the forward transform into the inverse, and a factor into its conjugate.
  template <bool swapped>
  static FP64SIM_INLINE Z get(const Tile& tile, const Number* at) {
    return swapped ? Z{at[tile.imaginary], *at} : Z{*at, at[tile.imaginary]};
  }
  template <bool swapped>
  static FP64SIM_INLINE void set(const Tile& tile, Number* at, const Z& z) {
    *at = swapped ? z.im : z.re;
    at[tile.imaginary] = swapped ? z.re : z.im;
  }

  static FP64SIM_INLINE Z times(const Z& a, const Z& b) {
    return {Tile::fma(a.re, b.re, -(a.im * b.im)), Tile::fma(a.re, b.im, a.im * b.re)};
  }
  static FP64SIM_INLINE Z root(const double* table, long long j) {
    return {Tile::splat(table[2 * j]), Tile::splat(table[2 * j + 1])};
  }
  static FP64SIM_INLINE Z scaled(double factor, const Z& a) {
    return {Tile::splat(factor) * a.re, Tile::splat(factor) * a.im};
  }
  static FP64SIM_INLINE Z scaled(double factor, const Z& a, const Z& plus) {
    return {Tile::fma(Tile::splat(factor), a.re, plus.re), Tile::fma(Tile::splat(factor), a.im, plus.im)};
  }

  static FP64SIM_INLINE void butterfly(Z (&z)[2]) {
    const Z first = z[0];
    z[0] = first + z[1];
    z[1] = first - z[1];
  }

  static FP64SIM_INLINE void butterfly(Z (&z)[3]) {
    constexpr double kSin = 0.86602540378443864676;  // of a third of a turn
    const Z sum = z[1] + z[2], even = scaled(-0.5, sum, z[0]), odd = scaled(kSin, z[1] - z[2]);
    z[0] = z[0] + sum;
    z[1] = even.minus_i(odd);
    z[2] = even.plus_i(odd);
  }

  static FP64SIM_INLINE void butterfly(Z (&z)[4]) {
    const Z even_sum = z[0] + z[2], even_difference = z[0] - z[2];
    const Z odd_sum = z[1] + z[3], odd_difference = z[1] - z[3];
    z[0] = even_sum + odd_sum;
    z[1] = even_difference.minus_i(odd_difference);
    z[2] = even_sum - odd_sum;
    z[3] = even_difference.plus_i(odd_difference);
  }

  static FP64SIM_INLINE void butterfly(Z (&z)[5]) {
    constexpr double kCos1 = 0.30901699437494742410, kCos2 = -0.80901699437494742410;  // of fifths of a turn
    constexpr double kSin1 = 0.95105651629515357212, kSin2 = 0.58778525229247312917;
    const Z sum1 = z[1] + z[4], sum2 = z[2] + z[3], difference1 = z[1] - z[4], difference2 = z[2] - z[3];
    const Z even1 = scaled(kCos2, sum2, scaled(kCos1, sum1, z[0]));
    const Z even2 = scaled(kCos1, sum2, scaled(kCos2, sum1, z[0]));
    const Z odd1 = scaled(kSin2, difference2, scaled(kSin1, difference1));
    const Z odd2 = scaled(-kSin1, difference2, scaled(kSin2, difference1));
    z[0] = z[0] + (sum1 + sum2);
    z[1] = even1.minus_i(odd1);
    z[2] = even2.minus_i(odd2);
    z[3] = even2.plus_i(odd2);
    z[4] = even1.plus_i(odd1);
  }

  // Splits each stretch of `span` elements into `radix` shorter transforms, or joins those.
  template <bool back, bool has_roots, int radix>
  static FP64SIM_INLINE void butterflies(const FourierLines& lines, const Tile& tile, long long span) {
    const long long part = span / radix, stretches = lines.length / span, apart = part * tile.step;
    const double* roots = lines.roots;
    tile.each(stretches, part, [&](long long stretch, long long j, int line) FP64SIM_INLINED {
      Number* first = tile.at(stretch * span + j, line);
      Z z[radix];
      FP64SIM_UNROLLED for (int k = 0; k < radix; ++k) {
        z[k] = get<back>(tile, first + k * apart);
        if (back && has_roots && k > 0) z[k] = times(z[k], root(roots, j * k * stretches));
      }
      butterfly(z);
      FP64SIM_UNROLLED for (int k = 0; k < radix; ++k) {
        if (!back && has_roots && k > 0) z[k] = times(z[k], root(roots, j * k * stretches));
        set<back>(tile, first + k * apart, z[k]);
      }
    });
  }

  template <bool back>
  static FP64SIM_INLINE void stage(const FourierLines& lines, const Tile& tile, long long span) {
    const auto with = [&](auto chosen) {
      constexpr int radix = decltype(chosen)::radix;
      span == radix ? butterflies<back, false, radix>(lines, tile, span)
                    : butterflies<back, true, radix>(lines, tile, span);
    };
    const int radix = radix_of(span);
    radix == 4 ? with(Radix<4>())
               : (radix == 2 ? with(Radix<2>()) : (radix == 3 ? with(Radix<3>()) : with(Radix<5>())));
  }

  static FP64SIM_INLINE void multiply(const FourierLines& lines, const Tile& tile) {
    struct Operands {
      Z factor, addend;
    };
    const auto fetch = [&](long long j, int line) {
      return Operands{tile.read(lines.spectrum, lines.spectrum_imaginary, j, line),
                      lines.adds != 0 ? tile.read(lines.to, lines.imaginary, j, line) : Z{}};
    };
    tile.each_fetched(lines.length, fetch, [&](long long j, int line, const Operands& operands) {
      Z z = times(get<false>(tile, tile.at(j, line)), operands.factor);
      if (lines.adds != 0) z = z + operands.addend;
      set<false>(tile, tile.at(j, line), z);
    });
  }
};

}  // namespace fp64sim::fourier

#endif
