// The part of CUDA C++ that fp64sim's kernels use, for the host compiler. It includes no header, to be quick.
#define __global__
#define __device__
#define __constant__
#define __shared__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

extern "C" {
stand_in::Thread stand_in_thread;
}
#define threadIdx (stand_in_thread.index)
#define blockIdx (stand_in_thread.block)
#define blockDim (stand_in_thread.block_size)
#define gridDim (stand_in_thread.grid_size)
#define __syncthreads() stand_in_thread.barrier(__LINE__)

// Turns `extern __shared__ double shared_arena[]` into the declaration of a function that finds the arena.
#define shared_arena (*stand_in_arena())
inline double (*stand_in_arena())[] { return static_cast<double(*)[]>(stand_in_thread.shared); }

struct alignas(16) double2 {
  double x, y;
};

// Only those whose results IEEE 754 fixes, so a kernel that calls another of CUDA's does not compile.
extern "C" {
double fabs(double), sqrt(double), floor(double), ceil(double), rint(double), fmod(double, double),
    copysign(double, double), fma(double, double, double);
}

inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

inline int __clzll(long long bits) { return bits == 0 ? 64 : __builtin_clzll(bits); }

// What prelude.cuh writes in PTX.
inline void start_copy(double* to, const double* from) { stand_in_thread.start_copy(to, from); }
template <int pending>
void wait_for_copies() {
  stand_in_thread.wait_for_copies(pending);
}
inline void multiply_add_16x8x4(double (&sums)[4], double upper, double lower, double factor) {
  stand_in_thread.multiply_add(sums, upper, lower, factor);
}

// Threads take turns only at barriers, so these are atomic.
inline void atomicAdd(unsigned long long* word, unsigned long long value) { *word += value; }
inline void atomicMax(unsigned long long* word, unsigned long long value) {
  if (*word < value) *word = value;
}

template <class Argument>
Argument stand_in_argument(void (*kernel)(Argument));

#define STAND_IN_ENTRY(kernel, threads)                                                                   \
  extern "C" const stand_in::Entry stand_in_##kernel{                                                     \
      [](const void* bytes) { kernel(*static_cast<const decltype(stand_in_argument(kernel))*>(bytes)); }, \
      sizeof(stand_in_argument(kernel)), threads};
