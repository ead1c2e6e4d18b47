// Starts every CUDA module: what cell_math.hpp asks of its target, and what all kernels use.
#define FP64SIM_INLINE __device__ __forceinline__

extern __shared__ __align__(16) double shared_arena[];

using Index = long long;
using Word = unsigned long long;

// clang-format off
namespace op {

#define FP64SIM_UNARY(name) FP64SIM_INLINE double name(double a) { return ::name(a); }
#define FP64SIM_BINARY(name) FP64SIM_INLINE double name(double a, double b) { return ::name(a, b); }
FP64SIM_UNARY(sqrt) FP64SIM_UNARY(floor) FP64SIM_UNARY(ceil) FP64SIM_UNARY(exp) FP64SIM_UNARY(log)
FP64SIM_UNARY(sin) FP64SIM_UNARY(cos) FP64SIM_UNARY(tan) FP64SIM_UNARY(sinh) FP64SIM_UNARY(cosh)
FP64SIM_UNARY(tanh) FP64SIM_UNARY(atan) FP64SIM_UNARY(erf)
FP64SIM_BINARY(pow) FP64SIM_BINARY(atan2) FP64SIM_BINARY(fmod) FP64SIM_BINARY(copysign)

FP64SIM_INLINE double abs(double a) { return ::fabs(a); }
FP64SIM_INLINE double fma(double a, double b, double c) { return ::fma(a, b, c); }
FP64SIM_INLINE Word to_bits(double a) { return __double_as_longlong(a); }
FP64SIM_INLINE double from_bits(Word bits) { return __longlong_as_double(bits); }
FP64SIM_INLINE Word multiply_low(Word a, unsigned b) { return Word{static_cast<unsigned>(a)} * b; }

}  // namespace op

template <class T> FP64SIM_INLINE constexpr T least(T a, T b) { return b < a ? b : a; }
template <class T> FP64SIM_INLINE constexpr T most(T a, T b) { return a < b ? b : a; }
// clang-format on

struct Tile {
  unsigned z, y, x;
};

FP64SIM_INLINE Tile tile_number(const gpu::Frame& frame, unsigned number) {
  const unsigned row = number / frame.tiles[2];
  return {row / frame.tiles[1], row % frame.tiles[1], number % frame.tiles[2]};
}
