// The operations of engine/expr/op.cpp for generated code, where T is a double or a vector of them.
//
// The text before this one defines FP64SIM_INLINE and, in namespace op, what each target does in its own way:
//   abs sqrt floor ceil round fma fmod copysign;
//   to_bits(T) and from_bits, to and from 64-bit unsigned lanes (from_bits takes one such number too);
//   multiply_low(lanes, unsigned), the 64-bit product with each lane's low 32 bits;
//   hidden(T), its argument, without the compiler knowing that.
// The transcendental functions are in engine/expr/elementary.hpp, which also needs FP64SIM_FUNCTION and
// any_lane.
// clang-format off
namespace op {

template <class T> FP64SIM_INLINE T splat(double value) { return value - T{}; }  // adding 0 would lose a -0
template <class T, class Mask> FP64SIM_INLINE T truth(Mask holds) { return holds ? splat<T>(1) : T{}; }

// NVRTC would turn `x < 0 ? x : 0` into min.f64, which gives -0 for x = -0.
template <class T, class Mask> FP64SIM_INLINE T select(Mask holds, T a, T b) { return holds ? hidden(a) : b; }

template <class T> FP64SIM_INLINE T negate(T a) { return -a; }
template <class T> FP64SIM_INLINE T add(T a, T b) { return a + b; }
template <class T> FP64SIM_INLINE T subtract(T a, T b) { return a - b; }
template <class T> FP64SIM_INLINE T multiply(T a, T b) { return a * b; }
template <class T> FP64SIM_INLINE T divide(T a, T b) { return a / b; }
template <class T> FP64SIM_INLINE T where(T c, T a, T b) { return select(c != 0.0, a, b); }
template <class T> FP64SIM_INLINE T less(T a, T b) { return truth<T>(a < b); }
template <class T> FP64SIM_INLINE T less_equal(T a, T b) { return truth<T>(a <= b); }
template <class T> FP64SIM_INLINE T greater(T a, T b) { return truth<T>(a > b); }
template <class T> FP64SIM_INLINE T greater_equal(T a, T b) { return truth<T>(a >= b); }
template <class T> FP64SIM_INLINE T equal(T a, T b) { return truth<T>(a == b); }
template <class T> FP64SIM_INLINE T not_equal(T a, T b) { return truth<T>(a != b); }
template <class T> FP64SIM_INLINE T logical_not(T a) { return truth<T>(a == 0.0); }
template <class T> FP64SIM_INLINE T logical_and(T a, T b) { return truth<T>((a != 0.0) & (b != 0.0)); }
template <class T> FP64SIM_INLINE T logical_or(T a, T b) { return truth<T>((a != 0.0) | (b != 0.0)); }
// clang-format on

// The two selects agree, unless a and b are zeros or one is NaN. Then they give one each, and joining their
// bits keeps the NaN and puts -0 below +0. On x86 each select is one instruction.
template <class T>
FP64SIM_INLINE T min(T a, T b) {
  return from_bits(to_bits(select(b < a, b, a)) | to_bits(select(a < b, a, b)));
}

template <class T>
FP64SIM_INLINE T max(T a, T b) {
  const auto first = to_bits(select(a < b, b, a)), second = to_bits(select(b < a, a, b));
  return from_bits((first | second) ^ ((first ^ second) & 1ULL << 63));  // negative only if both are
}

template <class T>
FP64SIM_INLINE T sign(T a) {
  return a > 0.0 ? splat<T>(1) : (a < 0.0 ? splat<T>(-1) : a + 0.0);
}

template <class T>
FP64SIM_INLINE T mod(T a, T b) {
  const T rest = op::fmod(a, b);
  return rest == 0.0 ? op::copysign(T{}, b) : ((rest < 0.0) != (b < 0.0) ? rest + b : rest);
}

// A CPU's vectors take `Cells::element` instead.
FP64SIM_INLINE double element(double index, double address, double period) {
  const long long place = static_cast<long long>(index), length = static_cast<long long>(period);
  const long long inside = place < 0 ? place + length : (place < length ? place : place - length);
  const double* array = reinterpret_cast<const double*>(static_cast<long long>(address));  // NOLINT
  return array[__builtin_expect(inside >= 0 && inside < length, 1) ? inside
                                                                   : (place % length + length) % length];
}

// Philox4x32-10, each 32-bit word in the low half of a lane; the high halves hold rubbish until the end.
template <class T>
FP64SIM_INLINE T philox(T seed, T cell, T stream) {
  constexpr unsigned long long kFraction = (1ULL << 52) - 1;
  auto key0 = to_bits(seed + 0.0);
  auto key1 = key0 >> 32;
  auto word0 = to_bits(cell + 0x1p52) & kFraction;
  auto word1 = word0 >> 32;
  auto word2 = to_bits(stream + 0x1p52) & kFraction;
  auto word3 = word2 >> 32;
  for (int round = 0; round < 10; ++round) {
    const auto product0 = multiply_low(word0, 0xD2511F53U);
    const auto product1 = multiply_low(word2, 0xCD9E8D57U);
    word0 = (product1 >> 32) ^ word1 ^ key0;
    word1 = product1;
    word2 = (product0 >> 32) ^ word3 ^ key1;
    word3 = product0;
    key0 += 0x9E3779B9ULL;
    key1 += 0xBB67AE85ULL;
  }
  return from_bits((word0 << 32 | (word1 & 0xffffffffULL)) >> 12 | 0x3ffULL << 52) - 1.0;
}

}  // namespace op

// The vocabulary of a printed pass (kernels/codegen/print_pass.hpp).
enum class Reduce { sum, min, max };
enum class Fold { none, reflect, mirror, nearest };

struct Tap {
  int channel, z, y, x;
};

template <class... Members>
struct List {};

FP64SIM_INLINE long long wrap_index(long long i, long long period) {
  return i >= 0 && i < period ? i : (i % period + period) % period;
}

// As Wall::source_index, for a ghost cell.
template <Fold fold>
FP64SIM_INLINE long long source_index(long long i, long long length) {
  if (fold == Fold::none) return i;
  if (fold == Fold::nearest || length == 1) return i < 0 ? 0 : length - 1;
  const long long turn = fold == Fold::reflect ? 2 * length - 1 : 2 * length - 2;
  const long long near = i < 0 ? (fold == Fold::reflect ? -1 - i : -i) : turn - i;
  if (near >= 0 && near < length) return near;
  const long long phase = wrap_index(i, fold == Fold::reflect ? turn + 1 : turn);
  return phase < length ? phase : turn - phase;
}
