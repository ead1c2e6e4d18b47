// The rarer functions, made from the parts in elementary.hpp and under its rules. Each carries its argument
// through a textbook formula in pairs of doubles, so that the formula's cancellation costs nothing.
//
// Only a kernel that calls one of them compiles this text.
#ifndef FP64SIM_ELEMENTARY_DERIVED
#define FP64SIM_ELEMENTARY_DERIVED

#ifndef FP64SIM_ELEMENTARY
#include "engine/expr/elementary.hpp"
#endif

namespace op::elementary {

// Below this, an odd function with a slope of 1 rounds to its argument.
constexpr double kStraight = 0x1p-28;

// Knuth's sum, which is exact for any a and b.
template <class T>
FP64SIM_INLINE Pair<T> any_sum(T a, T b) {
  const T sum = a + b, of_b = sum - a;
  return {sum, (a - (sum - of_b)) + (b - of_b)};
}

template <class T>
FP64SIM_INLINE Pair<T> plus(Pair<T> a, Pair<T> b) {
  const Pair<T> sum = any_sum(a.high, b.high);
  return exact_sum(sum.high, sum.low + (a.low + b.low));
}

template <class T>
FP64SIM_INLINE Pair<T> root(Pair<T> square) {
  const T high = sqrt(square.high);
  return {high, (fused(-high, high, square.high) + square.low) / (high == 0.0 ? lanes<T>(1.0) : high + high)};
}

// sqrt(a x^2 + b), where a and b are 1 or -1.
template <class T>
FP64SIM_INLINE Pair<T> leg(T x, double a, double b) {
  return root(plus(exact_product(a * x, x), {lanes<T>(b), T{}}));
}

// log(2^doublings x), for a finite x > 0.
template <class T>
FP64SIM_INLINE Pair<T> logarithm_of(Pair<T> x, T doublings = T{}) {
  const Octaves<T> reduced = octaves(x.high);
  const Pair<T> result = logarithm<T>({reduced.k + doublings, reduced.u});
  return exact_sum(result.high, result.low + x.low / x.high);
}

// log(x + sqrt(x^2 + b)), for x >= 0. Far out that is log 2x, where the square might overflow.
template <class T>
FP64SIM_INLINE T hyperbolic_angle(T x, double b) {
  const auto is_far = x > 1 / kStraight;
  const Pair<T> sum = plus(leg(x, 1, b), {x, T{}});
  const Pair<T> argument{is_far ? x : sum.high, is_far ? T{} : sum.low};
  return x <= kLargest ? logarithm_of(argument, is_far ? lanes<T>(1.0) : T{}).high : x;
}

// log x times high + low.
template <class T>
FP64SIM_INLINE T scaled_logarithm(T x, double high, double low) {
  const Pair<T> natural = logarithm(octaves(x));
  return special_logarithm(x, fused(natural.high, high, fused(natural.low, high, natural.high * low)));
}

// For 1/2 <= x <= 28. All factors go into one exponent, so the result is rounded once, even if subnormal.
template <class T>
FP64SIM_INLINE T tail_of_erf(T x) {
  const Pair<T> rest = exact_sum(lanes<T>(0.5), -polynomial<kErfc>((x - 3.0) / (x + 3.0)));
  const Pair<T> decay = plus(plus(exact_product(x, x), rest), logarithm_of(exact_sum(x, lanes<T>(0.5))));
  return exponential(-decay.high, -decay.low);
}

}  // namespace op::elementary

namespace op {

// On the unit circle, the angle's slope by one coordinate is the other one.
template <class T>
FP64SIM_FUNCTION T asin(T x) {
  using namespace elementary;
  const Pair<T> cosine = leg(x, -1, 1);
  return copysign(fused(-abs(x), cosine.low, angle_of(abs(x), cosine.high)), x);
}

template <class T>
FP64SIM_FUNCTION T acos(T x) {
  using namespace elementary;
  const Pair<T> sine = leg(x, -1, 1);
  return fused(x, sine.low, angle_of(sine.high, x));
}

template <class T>
FP64SIM_FUNCTION T asinh(T x) {
  using namespace elementary;
  return abs(x) < kStraight ? x : copysign(hyperbolic_angle(abs(x), 1), x);
}

template <class T>
FP64SIM_FUNCTION T acosh(T x) {
  using namespace elementary;
  return x < 1.0 ? not_a_number<T>() : hyperbolic_angle(x, -1);
}

// log((1 + x) / (1 - x)) / 2
template <class T>
FP64SIM_FUNCTION T atanh(T x) {
  using namespace elementary;
  const T size = abs(x);
  const Pair<T> above = exact_sum(lanes<T>(1.0), size), below = exact_sum(lanes<T>(1.0), -size);
  const T ratio = above.high / below.high;
  const T rest = fused(-ratio, below.high, above.high) + fused(-ratio, below.low, above.low);
  const T inside = 0.5 * logarithm_of<T>({ratio, rest / below.high}).high;
  const T result = size < 1.0 ? inside : (size == 1.0 ? infinity<T>() : not_a_number<T>());
  return size < kStraight ? x : copysign(result, x);
}

// 2^k ((1 - 2^-k) + (exp r - 1))
template <class T>
FP64SIM_FUNCTION T expm1(T x) {
  using namespace elementary;
  const Doublings<T> reduced =
      doublings(x > 710.0 ? lanes<T>(710.0) : (x < -40.0 ? lanes<T>(-40.0) : x), T{});
  const T r = reduced.r.high + reduced.r.low, square = r * r;
  const T curve = fused(r, polynomial<kSinh>(square), polynomial<kCosh>(square));
  const T g = x < 50.0 ? from_bits((1023ULL + 2046 - to_bits(reduced.biased)) << 52) : T{};
  const Pair<T> start = any_sum(lanes<T>(1.0), -g), line = exact_sum(start.high, reduced.r.high);
  const T low = fused(square, curve, (line.low + start.low) + reduced.r.low);
  return copysign(scaled(line.high + low, reduced.biased), x);
}

template <class T>
FP64SIM_FUNCTION T log1p(T x) {
  using namespace elementary;
  const Pair<T> sum = any_sum(x, lanes<T>(1.0));
  return abs(x) < kStraight ? fused(-0.5 * x, x, x) : special_logarithm(sum.high, logarithm_of(sum).high);
}

template <class T>
FP64SIM_FUNCTION T log2(T x) {
  return elementary::scaled_logarithm(x, elementary::kLog2OfE, elementary::kLog2OfELow);
}

template <class T>
FP64SIM_FUNCTION T log10(T x) {
  return elementary::scaled_logarithm(x, elementary::kLog10OfE, elementary::kLog10OfELow);
}

template <class T>
FP64SIM_FUNCTION T erfc(T x) {
  using namespace elementary;
  const Pair<T> line = exact_sum(lanes<T>(1.0), -x);
  const T near = line.high + fused(-x, polynomial<kNearErf>(x * x), line.low);
  const T size = size_up_to(x, 28);  // where erfc has rounded to 0
  const auto is_far = size >= 0.5;
  if (!any_lane(is_far)) return near;
  const T tail = tail_of_erf(size);
  return is_far ? (x < 0.0 ? 2.0 - tail : tail) : near;
}

// exp(log x / 3)
template <class T>
FP64SIM_FUNCTION T cbrt(T x) {
  using namespace elementary;
  const T size = abs(x);
  const Pair<T> whole = logarithm_of<T>({size, T{}});
  const T third = whole.high * (1.0 / 3);
  const T result = exponential(third, (fused(third, -3.0, whole.high) + whole.low) * (1.0 / 3));
  return ((size > 0.0) & (size <= kLargest)) ? copysign(result, x) : x;
}

template <class T>
FP64SIM_FUNCTION T hypot(T x, T y) {
  using namespace elementary;
  // A power of 2 brings the longer side near 1, so that its square neither overflows nor underflows.
  const auto longer = to_bits(abs(x) > abs(y) ? hidden(x) : y);
  const T scale = from_bits((2046ULL << 52) - (longer & 0x7fcULL << 52));
  const T a = x * scale, b = y * scale;
  const Pair<T> length = root(plus(exact_product(a, a), exact_product(b, b)));
  const auto x_is_infinite = abs(x) > kLargest, y_is_infinite = abs(y) > kLargest;
  return (x_is_infinite | y_is_infinite) ? infinity<T>() : (length.high + length.low) / scale;
}

}  // namespace op

#endif
