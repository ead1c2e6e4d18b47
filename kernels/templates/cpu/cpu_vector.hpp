// The CPU's vector of doubles, from the compiler's own vector types: immintrin.h would double the compile
// time.
#define FP64SIM_INLINE inline __attribute__((always_inline))
// A pass is compiled in several forms, and each would otherwise get its own copy of a long function.
#define FP64SIM_FUNCTION static __attribute__((noinline, const))
#define FP64SIM_UNROLLED _Pragma("GCC unroll 64")

#if defined(__AVX512F__)
constexpr int kLanes = 8;
#elif defined(__AVX2__)
constexpr int kLanes = 4;
#else
constexpr int kLanes = 2;
#endif

constexpr int kLine = 8;  // doubles in a cache line

using Index = long long;
typedef double Vector __attribute__((vector_size(8 * kLanes)));
typedef double UnalignedVector __attribute__((vector_size(8 * kLanes), aligned(8)));
typedef unsigned long long Bits __attribute__((vector_size(8 * kLanes)));
typedef long long Integers __attribute__((vector_size(8 * kLanes)));  // also a mask, of 0 and -1
typedef int HalfWords __attribute__((vector_size(8 * kLanes)));

FP64SIM_INLINE Vector load_vector(const double* from) {
  return *reinterpret_cast<const UnalignedVector*>(from);
}
FP64SIM_INLINE void store_vector(double* to, Vector value) {
  *reinterpret_cast<UnalignedVector*>(to) = value;
}

// To an aligned address, without reading its cache line first. Arm's cores find such stores by themselves.
#if defined(__x86_64__)
FP64SIM_INLINE void stream_vector(double* to, Vector value) {
  asm("vmovntpd %1, %0" : "=m"(*reinterpret_cast<Vector*>(to)) : "v"(value));
}
FP64SIM_INLINE void finish_streaming() { asm volatile("sfence" ::: "memory"); }
#else
FP64SIM_INLINE void stream_vector(double* to, Vector value) { store_vector(to, value); }
FP64SIM_INLINE void finish_streaming() {}
#endif

// An unaligned load of a whole cache line always touches two. A shift of two aligned vectors is cheaper.
#if defined(__AVX512F__)
template <int lanes>
FP64SIM_INLINE Vector shifted(Vector low, Vector high) {
  Vector result;
  asm("valignq %3, %1, %2, %0" : "=v"(result) : "v"(low), "v"(high), "n"(lanes));
  return result;
}
#endif

template <int dx>
FP64SIM_INLINE Vector load_shifted(const double* aligned) {
#if defined(__AVX512F__)
  constexpr int low = dx & -kLanes;
  if constexpr (dx != low)
    return shifted<dx - low>(load_vector(aligned + low), load_vector(aligned + low + kLanes));
#endif
  return load_vector(aligned + dx);
}

// Loads a weight where it is used. Otherwise the compiler moves all such loads out of the loop, finds no
// registers for them, and reads a whole vector from the stack for every FMA. It would do the same with their
// addresses, so it sees only the first. Nothing writes the weights while a kernel runs.
template <int index>
FP64SIM_INLINE Vector splat_here(const double* weights) {
  Vector lanes;
#if defined(__x86_64__)
  asm volatile("vbroadcastsd %c2(%1), %0" : "=v"(lanes) : "r"(weights), "n"(8 * index));
#else
  asm volatile("ld1r {%0.2d}, %1" : "=w"(lanes) : "Q"(weights[index]));
#endif
  return lanes;
}

// Keeps the sum in its register, and the value in one. Where registers are full, the compiler would rather
// copy sums about, and load a value once for each of its uses.
FP64SIM_INLINE Vector fma_in_place(Vector weight, Vector value, Vector sum) {
#if defined(__x86_64__)
  asm volatile("vfmadd231pd %1, %2, %0" : "+v"(sum) : "v"(value), "v"(weight));
#else
  asm volatile("fmla %0.2d, %1.2d, %2.2d" : "+w"(sum) : "w"(value), "w"(weight));
#endif
  return sum;
}

#if defined(__AVX512F__)
template <int index>
FP64SIM_INLINE Vector fma_from_memory(const double* weights, Vector value, Vector sum) {
  asm("vfmadd231pd %c3(%1)%{1to8%}, %2, %0" : "+v"(sum) : "r"(weights), "v"(value), "n"(8 * index));
  return sum;
}
#endif

template <class Function>
FP64SIM_INLINE Vector each_lane(Function function) {
  Vector result{};
  FP64SIM_UNROLLED for (int lane = 0; lane < kLanes; ++lane) result[lane] = function(lane);
  return result;
}

FP64SIM_INLINE Vector lane_numbers() {
  return each_lane([](int lane) { return lane; });
}

// clang-format off
#if defined(__AVX512F__)
FP64SIM_INLINE unsigned char mask_bits(Integers mask) { return __builtin_ia32_cvtq2mask512(mask); }
FP64SIM_INLINE bool any(Integers mask) { return mask_bits(mask) != 0; }
FP64SIM_INLINE void store_lanes(double* to, Vector value, Integers mask) { __builtin_ia32_storeupd512_mask(to, value, mask_bits(mask)); }
#elif defined(__AVX2__)
FP64SIM_INLINE bool any(Integers mask) { return __builtin_ia32_movmskpd256((Vector)mask) != 0; }
FP64SIM_INLINE void store_lanes(double* to, Vector value, Integers mask) { __builtin_ia32_maskstorepd256((Vector*)to, mask, value); }
#else
FP64SIM_INLINE bool any(Integers mask) { return (mask[0] | mask[1]) != 0; }
FP64SIM_INLINE void store_lanes(double* to, Vector value, Integers mask) { if (mask[0]) to[0] = value[0]; if (mask[1]) to[1] = value[1]; }
#endif

namespace op {

constexpr unsigned long long kSignBit = 1ULL << 63;

FP64SIM_INLINE Bits to_bits(Vector a) { return (Bits)a; }
FP64SIM_INLINE Vector from_bits(Bits a) { return (Vector)a; }
FP64SIM_INLINE double from_bits(unsigned long long a) { return __builtin_bit_cast(double, a); }
template <class Mask> FP64SIM_INLINE bool any_lane(Mask mask) { return any((Integers)mask); }
FP64SIM_INLINE Vector hidden(Vector a) { return a; }
FP64SIM_INLINE Vector abs(Vector a) { return from_bits(to_bits(a) & ~kSignBit); }
FP64SIM_INLINE Vector copysign(Vector a, Vector b) { return from_bits(to_bits(abs(a)) | (to_bits(b) & kSignBit)); }
FP64SIM_INLINE Vector sqrt(Vector a) { return each_lane([&](int i) { return __builtin_sqrt(a[i]); }); }

#if __has_builtin(__builtin_elementwise_fma)  // clang's, which has replaced its builtins for x86
FP64SIM_INLINE Vector fma(Vector a, Vector b, Vector c) { return __builtin_elementwise_fma(a, b, c); }
#elif defined(__AVX512F__)
FP64SIM_INLINE Vector fma(Vector a, Vector b, Vector c) { return __builtin_ia32_vfmaddpd512_mask(a, b, c, 255, 4); }
#elif defined(__AVX2__)
FP64SIM_INLINE Vector fma(Vector a, Vector b, Vector c) { return __builtin_ia32_vfmaddpd256(a, b, c); }
#else
FP64SIM_INLINE Vector fma(Vector a, Vector b, Vector c) { asm("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b)); return c; }
#endif

#if defined(__AVX512F__)
template <int mode> FP64SIM_INLINE Vector whole(Vector a) { return __builtin_ia32_rndscalepd_mask(a, 8 | mode, a, 255, 4); }
#elif defined(__AVX2__)
template <int mode> FP64SIM_INLINE Vector whole(Vector a) { return __builtin_ia32_roundpd256(a, 8 | mode); }
#else
template <int mode> FP64SIM_INLINE Vector whole(Vector a) { return each_lane([&](int i) { return mode == 0 ? __builtin_rint(a[i]) : mode == 1 ? __builtin_floor(a[i]) : __builtin_ceil(a[i]); }); }
#endif
FP64SIM_INLINE Vector round(Vector a) { return whole<0>(a); }
FP64SIM_INLINE Vector floor(Vector a) { return whole<1>(a); }
FP64SIM_INLINE Vector ceil(Vector a) { return whole<2>(a); }

}  // namespace op
// clang-format on

namespace op {

// a - floor(a / b) * b is exact for a quotient below 2^52. One that was rounded up leaves a small negative
// rest.
FP64SIM_INLINE Vector fmod(Vector a, Vector b) {
  const Vector quotient = floor(abs(a / b));
  const Vector rest = fma(-quotient, abs(b), abs(a));
  if (any(~((quotient < 0x1p52) & (rest == rest)))) {  // NOLINT(misc-redundant-expression): for NaN
    return each_lane([&](int i) { return __builtin_fmod(a[i], b[i]); });
  }
  return copysign(rest < 0.0 ? rest + abs(b) : rest, a);
}

FP64SIM_INLINE Bits multiply_low(Bits a, unsigned factor) {
#if defined(__x86_64__)  // where a 64-bit product is slow, or missing
  Bits product;
  asm("vpmuludq %2, %1, %0" : "=v"(product) : "v"(a), "v"(Bits{} + factor));
  return product;
#else
  return (a & 0xffffffffULL) * factor;
#endif
}

}  // namespace op
