// Starts every CUDA module: what cell_math.hpp asks of its target, and what all kernels use.
#define FP64SIM_INLINE __device__ __forceinline__
#define FP64SIM_FUNCTION FP64SIM_INLINE

extern __shared__ __align__(16) double shared_arena[];

using Index = long long;
using Word = unsigned long long;

// clang-format off
namespace op {

FP64SIM_INLINE double sqrt(double a) { return ::sqrt(a); }
FP64SIM_INLINE double floor(double a) { return ::floor(a); }
FP64SIM_INLINE double ceil(double a) { return ::ceil(a); }
FP64SIM_INLINE double round(double a) { return ::rint(a); }
FP64SIM_INLINE double fmod(double a, double b) { return ::fmod(a, b); }
FP64SIM_INLINE double copysign(double a, double b) { return ::copysign(a, b); }
FP64SIM_INLINE double abs(double a) { return ::fabs(a); }
FP64SIM_INLINE double fma(double a, double b, double c) { return ::fma(a, b, c); }
FP64SIM_INLINE Word to_bits(double a) { return __double_as_longlong(a); }
FP64SIM_INLINE double from_bits(Word bits) { return __longlong_as_double(bits); }
FP64SIM_INLINE Word multiply_low(Word a, unsigned b) { return Word{static_cast<unsigned>(a)} * b; }
FP64SIM_INLINE bool any_lane(bool holds) { return holds; }

// A move, which the assembler drops again.
FP64SIM_INLINE double hidden(double a) {
#ifdef __CUDA_ARCH__
  asm("" : "+d"(a));
#endif
  return a;
}

}  // namespace op

template <class T> FP64SIM_INLINE constexpr T least(T a, T b) { return b < a ? b : a; }
template <class T> FP64SIM_INLINE constexpr T most(T a, T b) { return a < b ? b : a; }
// clang-format on

// Hides where a value comes from, so that what follows from it is not kept in registers through a long loop.
FP64SIM_INLINE int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

FP64SIM_INLINE bool has_stopped(const gpu::Scalars& scalars) {
  return scalars.stopped != nullptr && *scalars.stopped != 0;
}

// Instructions that CUDA C++ has no words for, without its headers.
#ifdef __CUDA_ARCH__
// Two doubles, from device memory to shared memory.
FP64SIM_INLINE void start_copy(double* to, const double* from) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(to));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(address), "l"(from) : "memory");
}

// The copies since the last call become a group. Waits until only the newest `pending` groups are on their
// way.
template <int pending>
FP64SIM_INLINE void wait_for_copies() {
  asm volatile("cp.async.commit_group;\ncp.async.wait_group %0;" : : "n"(pending) : "memory");
}

// A warp adds a 16 by 4 matrix times a 4 by 8 one to its sums. Lane 4 i + k has rows i and i + 8 of the first
// in column k, and column i of the second in row k. Its sums are columns 2 k and 2 k + 1 of those two rows.
FP64SIM_INLINE void multiply_add_16x8x4(double (&sums)[4], double upper, double lower, double factor) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(upper), "d"(lower), "d"(factor));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
                 : "d"(half == 0 ? upper : lower), "d"(factor));
  }
#endif
}
#endif

struct Tile {
  unsigned z, y, x;
};

FP64SIM_INLINE Tile tile_number(const gpu::Frame& frame, unsigned number) {
  const unsigned row = number / frame.tiles[2];
  return {row / frame.tiles[1], row % frame.tiles[1], number % frame.tiles[2]};
}
