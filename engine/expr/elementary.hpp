// The transcendental functions of every backend. They use only operations whose results IEEE 754 fixes, so
// they have the same bits everywhere. Each is within 2 units of the last place, and has C's special cases.
//
// T is a double or a vector of them. A branch only skips work that no lane needs, so a lane's result never
// depends on its neighbours.
//
// Generated kernels compile this text after elementary_constants.hpp. Their own prelude has what the host is
// given here.
#ifndef FP64SIM_ELEMENTARY
#define FP64SIM_ELEMENTARY

#ifndef FP64SIM_INLINE
#include "engine/expr/elementary_constants.hpp"

#define FP64SIM_INLINE inline __attribute__((always_inline))
#if defined(__x86_64__)  // where each FMA would otherwise be a call
#define FP64SIM_FUNCTION static __attribute__((target("fma")))
#else
#define FP64SIM_FUNCTION static
#endif

namespace op {
FP64SIM_INLINE double abs(double a) { return __builtin_fabs(a); }
FP64SIM_INLINE double sqrt(double a) { return __builtin_sqrt(a); }
FP64SIM_INLINE double floor(double a) { return __builtin_floor(a); }
FP64SIM_INLINE double copysign(double a, double b) { return __builtin_copysign(a, b); }
FP64SIM_INLINE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
FP64SIM_INLINE unsigned long long to_bits(double a) { return __builtin_bit_cast(unsigned long long, a); }
FP64SIM_INLINE double from_bits(unsigned long long a) { return __builtin_bit_cast(double, a); }
FP64SIM_INLINE double hidden(double a) { return a; }
FP64SIM_INLINE bool any_lane(bool holds) { return holds; }
}  // namespace op
#endif

namespace op::elementary {

using Word = unsigned long long;

constexpr Word kSign = 1ULL << 63, kFraction = (1ULL << 52) - 1, kOne = 0x3ffULL << 52;
constexpr double kLargest = 0x1.fffffffffffffp1023;
// Adding this rounds a number to a whole one, which the sum then has in its lowest bits.
constexpr double kRounder = 0x1.8p52;

// clang-format off
template <class T, class Number> FP64SIM_INLINE T lanes(Number value) { return value - T{}; }
template <class T> FP64SIM_INLINE T infinity() { return lanes<T>(from_bits(0x7ffULL << 52)); }
template <class T> FP64SIM_INLINE T not_a_number() { return lanes<T>(from_bits(0xfffULL << 51)); }
template <class T, class B, class C> FP64SIM_INLINE T fused(T a, B b, C c) { return op::fma(a, lanes<T>(b), lanes<T>(c)); }
template <class T, class Bits> FP64SIM_INLINE T times_sign(T a, Bits sign) { return from_bits(to_bits(a) ^ (sign & kSign)); }
// clang-format on

// Horner's rule in x^2 over pairs of terms, which halves the chain of dependent FMAs.
template <const auto& coefficients, int first, class T>
FP64SIM_INLINE T terms_from(T x, T square) {
  constexpr int count = sizeof coefficients / sizeof(double) - first;
  constexpr double constant = coefficients[first];
  if constexpr (count == 1) {
    return lanes<T>(constant);
  } else {
    constexpr double linear = coefficients[first + 1];
    const T pair = fused(x, linear, constant);
    if constexpr (count == 2) {
      return pair;
    } else {
      return fused(square, terms_from<coefficients, first + 2>(x, square), pair);
    }
  }
}

// The largest term comes last, so that only one rounding is of its size.
template <const auto& coefficients, class T>
FP64SIM_INLINE T polynomial(T x) {
  constexpr double constant = coefficients[0];
  return fused(x, terms_from<coefficients, 1>(x, x * x), constant);
}

// A number with more bits than a double has: high + low.
template <class T>
struct Pair {
  T high, low;
};

// Dekker's sum, which is exact if a is a multiple of b's last place. It is if |a| >= |b|.
template <class T>
FP64SIM_INLINE Pair<T> exact_sum(T a, T b) {
  const T sum = a + b;
  return {sum, (a - sum) + b};
}

template <class T>
FP64SIM_INLINE Pair<T> exact_product(T a, T b) {
  const T product = a * b;
  return {product, fused(a, b, -product)};
}

// a b + c, where that is within a factor of 2 of c.
template <class T>
FP64SIM_INLINE Pair<T> long_fma(T a, T b, T c) {
  const T sum = fused(a, b, c);
  return {sum, fused(a, b, c - sum)};
}

template <class T>
FP64SIM_INLINE T quotient(Pair<T> above, Pair<T> below) {
  above = exact_sum(above.high, above.low);
  below = exact_sum(below.high, below.low);
  const T inverse = 1.0 / below.high;
  const T guess = above.high * inverse;
  const T rest = fused(-guess, below.high, above.high) + fused(-guess, below.low, above.low);
  return fused(rest, inverse, guess);
}

// x = k log 2 + r, with |r| <= log(2) / 2. `biased` has k + 2046 in its lowest bits.
template <class T>
struct Doublings {
  T biased;
  Pair<T> r;
};

template <class T>
FP64SIM_INLINE Doublings<T> doublings(T x, T low) {
  constexpr double kBias = kRounder + 2046;
  const T biased = fused(x, 1 / (kLn2 + kLn2Low), kBias);
  const T k = biased - kBias;
  return {biased, {fused(k, -kLn2, x), fused(k, -kLn2Low, low)}};
}

// value 2^k. The power is taken in two halves, since it may itself overflow or be subnormal.
template <class T>
FP64SIM_INLINE T scaled(T value, T biased) {
  const auto half = to_bits(biased) >> 1;
  return value * from_bits(half << 52) * from_bits((to_bits(biased) - half) << 52);
}

// exp(x + low), for a small `low`.
template <class T>
FP64SIM_INLINE T exponential(T x, T low) {
  // At -1418 both halves of the power are 0, which spares Intel's CPUs a slow underflow.
  x = x > 710.0 ? lanes<T>(710.0) : (x < -746.0 ? lanes<T>(-1418.0) : x);
  const Doublings<T> reduced = doublings(x, low);
  const T r = reduced.r.high + reduced.r.low, square = r * r;
  const T curve = fused(r, polynomial<kSinh>(square), polynomial<kCosh>(square));
  const Pair<T> line = exact_sum(lanes<T>(1.0), reduced.r.high);
  return scaled(line.high + fused(square, curve, line.low + reduced.r.low), reduced.biased);
}

// With g = 4^-k, sinh x = 2^(k-1) ((1 - g) cosh r + (1 + g) sinh r), and cosh x has the other signs.
template <class T>
struct Hyperbolic {
  Pair<T> sinh, cosh;  // without the power of 2
  T biased;            // of k - 1
};

// For 0 <= x <= 711.
template <class T>
FP64SIM_INLINE Hyperbolic<T> hyperbolic(T x) {
  const Doublings<T> reduced = doublings(x, T{});
  const T r = reduced.r.high + reduced.r.low, square = r * r;
  const T even = square * polynomial<kCosh>(square);
  const T odd = fused(r * square, polynomial<kSinh>(square), reduced.r.low);
  const T g = x < 40.0 ? from_bits((1023ULL + 2 * 2046 - (to_bits(reduced.biased) << 1)) << 52) : T{};
  const Pair<T> minus = exact_sum(lanes<T>(1.0), -g), plus = exact_sum(lanes<T>(1.0), g);
  const Pair<T> sinh = long_fma(plus.high, reduced.r.high, minus.high);
  const Pair<T> cosh = long_fma(minus.high, reduced.r.high, plus.high);
  return {{sinh.high, fused(minus.high, even, fused(plus.high, odd, sinh.low + minus.low))},
          {cosh.high, fused(plus.high, even, fused(minus.high, odd, cosh.low + plus.low))},
          reduced.biased - 1.0};
}

// Keeps a NaN.
template <class T>
FP64SIM_INLINE T size_up_to(T x, double most) {
  return abs(x) > most ? lanes<T>(most) : abs(x);
}

// x = 2^k m, with m within a factor of sqrt 2 of 1. Then log m = 2 atanh(u / 2), with u = 2 (m - 1) / (m +
// 1).
template <class T>
struct Octaves {
  T k;
  Pair<T> u;
};

// For a finite x > 0.
template <class T>
FP64SIM_INLINE Octaves<T> octaves(T x) {
  constexpr Word kRootOfHalf = 0x3fe6a09e667f3bcd;
  T bias = lanes<T>(0x1p52 + 1023);
  if (const auto is_subnormal = x < 0x1p-1022; any_lane(is_subnormal)) {
    x = is_subnormal ? x * 0x1p54 : x;
    bias = is_subnormal ? bias + 54.0 : bias;
  }
  const auto bits = to_bits(x) + (kOne - kRootOfHalf);
  const T f = from_bits((bits & kFraction) + kRootOfHalf) - 1.0;
  const T inverse = 1.0 / fused(f, 0.5, 1.0);
  const T u = f * inverse;
  return {from_bits(bits >> 52 | (1023ULL + 52) << 52) - bias, {u, fused(u, -0.5 * f, f - u) * inverse}};
}

// To about 57 bits. The low part may be a hundredth of the high one.
template <class T>
FP64SIM_INLINE Pair<T> logarithm(Octaves<T> reduced) {
  const T u = reduced.u.high, square = u * u;
  const Pair<T> line = exact_sum(reduced.k * kLn2, u);
  const T low = fused(reduced.k, kLn2Low, reduced.u.low) + line.low;
  return {line.high, fused(u * square, polynomial<kLog>(square), low)};
}

// A logarithm of x, from `result`, which is that if x is finite and positive.
template <class T>
FP64SIM_INLINE T special_logarithm(T x, T result) {
  const T positive = x <= kLargest ? result : x;
  return x <= 0.0 ? (x == 0.0 ? -infinity<T>() : not_a_number<T>()) : positive;
}

// To about 64 bits, since pow multiplies its error by up to 745.
template <class T>
FP64SIM_INLINE Pair<T> long_logarithm(T x) {
  const Octaves<T> reduced = octaves(x);
  const T u = reduced.u.high;
  const Pair<T> square = exact_product(u, u), cube = exact_product(u, square.high);
  const T series = polynomial<kLongLog>(square.high);
  const Pair<T> factor = long_fma(square.high, series, lanes<T>(kTwelfth));
  const Pair<T> curve = exact_product(cube.high, factor.high);
  const Pair<T> line = exact_sum(reduced.k * kLn2, u), sum = exact_sum(line.high, curve.high);

  const T slope = fused(square.high, fused(square.high, 0.0625, 0.25), 1.0);  // of log m, by u
  T low = fused(reduced.u.low, slope, curve.low);
  low = fused(cube.high, factor.low + fused(square.low, series, kTwelfthLow), low);
  low = fused(fused(u, square.low, cube.low), factor.high, low);
  return {sum.high, fused(reduced.k, kLn2Low, line.low + sum.low) + low};
}

FP64SIM_INLINE Word high_product(Word a, Word b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<Word>(static_cast<unsigned __int128>(a) * b >> 64);
#endif
}

template <class Bits>
struct Wide {
  Bits high, low;
};

// Payne and Hanek's reduction: x 2 / pi modulo 4, with 126 bits after the point, from the bits of an x >=
// 2^47. It takes 192 bits of 2 / pi. Those before them add multiples of 4, and those after them too little to
// count.
static __attribute__((noinline, unused)) Wide<Word> quarter_turns_of(Word x) {
  const int first = static_cast<int>(x >> 52) - 1013, shift = first % 64;
  const Word* bits = kTwoOverPiBits + first / 64;
  const Word top = bits[0] << shift | bits[1] >> 1 >> (63 - shift);
  const Word middle = bits[1] << shift | bits[2] >> 1 >> (63 - shift);
  const Word bottom = bits[2] << shift | bits[3] >> 1 >> (63 - shift);
  const Word significand = (x & kFraction) | 1ULL << 52;
  const Word carried = high_product(significand, bottom), low = significand * middle + carried;
  return {significand * top + high_product(significand, middle) + (low < carried), low};
}

// x = k pi / 2 + r, with |r| < 0.8. `k` has it in its lowest bits.
template <class T>
struct Quadrants {
  T k;
  Pair<T> r;
};

constexpr double kHugeAngle = 0x1p47;

// The 42 lowest bits, in these units.
template <class Bits>
FP64SIM_INLINE auto digit(Bits bits, double unit) {
  return (from_bits((bits & ((1ULL << 42) - 1)) | (1023ULL + 52) << 52) - 0x1p52) * unit;
}

template <class T>
FP64SIM_INLINE Quadrants<T> huge_quadrants(T x) {
  Wide<decltype(to_bits(x))> turns{};
  if constexpr (sizeof x == sizeof(double)) {
    turns = quarter_turns_of(to_bits(x));
  } else {
    for (unsigned lane = 0; lane < sizeof x / sizeof(double); ++lane) {
      if (!(x[lane] >= kHugeAngle)) continue;
      const Wide<Word> own = quarter_turns_of(to_bits(x)[lane]);
      turns.high[lane] = own.high;
      turns.low[lane] = own.low;
    }
  }
  const auto high = turns.high + (1ULL << 61);  // adding a half makes k the nearest
  const Pair<T> rest =
      exact_sum(digit(high >> 20, 0x1p-42) - 0.5, digit(high << 22 | turns.low >> 42, 0x1p-84));
  const Pair<T> r = exact_product(rest.high, lanes<T>(kHalfPi));
  const T low = fused(rest.low + digit(turns.low, 0x1p-126), kHalfPi, fused(rest.high, kHalfPiLow, r.low));
  return {from_bits(high >> 62 | kOne), {x > kLargest ? not_a_number<T>() : r.high, low}};
}

// For x >= 0. The first FMA is exact, since its result is a multiple of 2^-53 and less than 1.
template <class T>
FP64SIM_INLINE Quadrants<T> quadrants(T x) {
  const T rounded = fused(x, 1 / kHalfPi, kRounder);
  const T k = rounded - kRounder;
  const Pair<T> second = exact_product(k, lanes<T>(-kHalfPiLow));
  const Pair<T> r = exact_sum(fused(k, -kHalfPi, x), second.high);
  const T low = r.low + fused(k, -kHalfPiLowest, second.low);
  if (const auto is_huge = x >= kHugeAngle; __builtin_expect(any_lane(is_huge), 0)) {
    const Quadrants<T> huge = huge_quadrants(x);
    return {is_huge ? huge.k : rounded, {is_huge ? huge.r.high : r.high, is_huge ? huge.r.low : low}};
  }
  return {rounded, {r.high, low}};
}

template <class T>
struct Circular {
  Pair<T> sin, cos;
};

template <class T>
FP64SIM_INLINE Circular<T> circular(Pair<T> angle) {
  const T r = angle.high, square = r * r;
  const Pair<T> parabola = long_fma(-0.5 * r, r, lanes<T>(1.0));
  const T odd = fused(r * square, polynomial<kSine>(square), angle.low * parabola.high);
  const T even = fused(square * square, polynomial<kCosine>(square), fused(-r, angle.low, parabola.low));
  return {{r, odd}, {parabola.high, even}};
}

// sin(x + quarters pi / 2), for x >= 0.
template <Word quarters, class T>
FP64SIM_INLINE T sine(T x) {
  const Quadrants<T> reduced = quadrants(x);
  const Circular<T> at = circular(reduced.r);
  const auto k = to_bits(reduced.k) + quarters;
  return times_sign((k & 1) == 0 ? at.sin.high + at.sin.low : at.cos.high + at.cos.low, k << 62);
}

// Mirror images bring the point to a slope n / d <= 1. Above 1/2, atan(n / d) = pi / 4 + atan((n - d) / (n +
// d)).
template <class T>
FP64SIM_INLINE T angle_of(T y, T x) {
  const auto is_steep = abs(y) > abs(x);
  T n = is_steep ? abs(x) : abs(y), d = is_steep ? hidden(abs(y)) : abs(x);
  if (const auto has_no_slope = (d == 0.0) | (d > kLargest); any_lane(has_no_slope)) {
    n = has_no_slope ? (n > kLargest ? lanes<T>(1.0) : n * 0.0) : n;
    d = has_no_slope ? lanes<T>(1.0) : d;
  }
  // A power of 2 brings d near 1, so that neither n + d nor its inverse overflows.
  const T scale = from_bits((2046ULL << 52) - (to_bits(d) & 0x7fcULL << 52));
  n *= scale;
  d *= scale;

  const auto is_turned = n + n > d;
  const T above = is_turned ? n - d : n;
  const Pair<T> below = exact_sum(d, is_turned ? n : T{});
  const T inverse = 1.0 / below.high;
  const T t = above * inverse, square = t * t;
  const T t_low = fused(-t, below.low, fused(-t, below.high, above)) * inverse;
  const T curve = fused(t * square, polynomial<kArctangent>(square), fused(-square, t_low, t_low));

  // The angle is `quarters` pi / 2 + `sense` atan t.
  const T side = copysign(lanes<T>(1.0), x), sense = is_steep ? -side : side;
  const T quarters = fused(sense, is_turned ? lanes<T>(0.5) : T{}, is_steep ? lanes<T>(1.0) : 1.0 - side);
  const Pair<T> line = exact_sum(quarters * kHalfPi, sense * t);
  return copysign(line.high + fused(sense, curve, fused(quarters, kHalfPiLow, line.low)), y);
}

// x^y from `power`, which is |x|^y if both are finite and x is not 0.
template <class T>
FP64SIM_INLINE T special_power(T x, T y, T power) {
  const T one = lanes<T>(1.0), size = abs(x), whole = floor(y), even = 2.0 * floor(0.5 * y);
  power = size == 0.0 ? (y < 0.0 ? infinity<T>() : T{}) : power;
  power = size > kLargest ? (y < 0.0 ? T{} : infinity<T>()) : power;
  power = size == 1.0 ? one : power;
  const T with_sign = y == even ? power : copysign(power, x);
  power = y == whole ? with_sign : (((x < 0.0) & (x >= -kLargest)) ? not_a_number<T>() : power);
  power = size + abs(y) >= 0.0 ? power : not_a_number<T>();
  return ((x == 1.0) | (y == 0.0)) ? one : power;
}

}  // namespace op::elementary

namespace op {

template <class T>
FP64SIM_FUNCTION T exp(T x) {
  return elementary::exponential(x, T{});
}

template <class T>
FP64SIM_FUNCTION T log(T x) {
  using namespace elementary;
  const Pair<T> result = logarithm(octaves(x));
  return special_logarithm(x, result.high + result.low);
}

template <class T>
FP64SIM_FUNCTION T pow(T x, T y) {
  using namespace elementary;
  const Pair<T> of_base = long_logarithm(abs(x));
  const Pair<T> product = exact_product(y, of_base.high);
  const T low = abs(product.high) < 746.0 ? fused(y, of_base.low, product.low) : T{};
  const T power = exponential(product.high, low);
  const T y_size = abs(y);
  const auto is_plain = (x > 0.0) & (x <= kLargest) & (y_size <= kLargest);
  return any_lane(is_plain == 0) ? special_power(x, y, power) : power;
}

template <class T>
FP64SIM_FUNCTION T sin(T x) {
  return elementary::times_sign(elementary::sine<0>(abs(x)), to_bits(x));
}

template <class T>
FP64SIM_FUNCTION T cos(T x) {
  return elementary::sine<1>(abs(x));
}

template <class T>
FP64SIM_FUNCTION T tan(T x) {
  using namespace elementary;
  const Quadrants<T> reduced = quadrants(abs(x));
  const Circular<T> at = circular(reduced.r);
  const auto is_even = (to_bits(reduced.k) & 1) == 0;
  const Pair<T> above{is_even ? at.sin.high : at.cos.high, is_even ? at.sin.low : at.cos.low};
  const Pair<T> below{is_even ? at.cos.high : at.sin.high, is_even ? at.cos.low : at.sin.low};
  return times_sign(quotient(above, below), to_bits(x) ^ to_bits(reduced.k) << 63);
}

template <class T>
FP64SIM_FUNCTION T sinh(T x) {
  const auto at = elementary::hyperbolic(elementary::size_up_to(x, 711));
  return copysign(elementary::scaled(at.sinh.high + at.sinh.low, at.biased), x);
}

template <class T>
FP64SIM_FUNCTION T cosh(T x) {
  const auto at = elementary::hyperbolic(elementary::size_up_to(x, 711));
  return elementary::scaled(at.cosh.high + at.cosh.low, at.biased);
}

template <class T>
FP64SIM_FUNCTION T tanh(T x) {
  const auto at = elementary::hyperbolic(elementary::size_up_to(x, 20));
  return copysign(elementary::quotient(at.sinh, at.cosh), x);
}

template <class T>
FP64SIM_FUNCTION T atan(T x) {
  return elementary::angle_of(x, elementary::lanes<T>(1.0));
}

template <class T>
FP64SIM_FUNCTION T atan2(T y, T x) {
  return elementary::angle_of(y, x);
}

template <class T>
FP64SIM_FUNCTION T erf(T x) {
  using namespace elementary;
  const T near = fused(x, polynomial<kNearErf>(x * x), x);
  const T size = size_up_to(x, 6);  // where erf has rounded to 1
  const auto is_far = size >= 1.0;
  if (!any_lane(is_far)) return near;
  return is_far ? copysign(1.0 - exponential(polynomial<kFarErf>(size - 1.0), T{}), x) : near;
}

}  // namespace op

#endif
