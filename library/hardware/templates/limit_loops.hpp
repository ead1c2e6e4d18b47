// The loops that find a CPU's limits. They are compiled at run time, after a definition of kLanes and
// kRegisters. Assembly says what the compiler may neither choose nor remove.

using Vector = double __attribute__((vector_size(kLanes * sizeof(double))));
constexpr long kLine = 8 / kLanes;  // vectors in a cache line

inline void fused_multiply_add(Vector& sum, Vector a, Vector b) {
#ifdef __x86_64__
  asm volatile("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
  asm volatile("fmla %0.2d, %1.2d, %2.2d" : "+w"(sum) : "w"(a), "w"(b));
#endif
}

// Writes a cache line without reading it first.
inline void stream_line(const Vector* from, Vector* to) {
#ifdef __x86_64__
#pragma GCC unroll 2
  for (long v = 0; v < kLine; ++v) asm volatile("vmovntpd %1, %0" : "=m"(to[v]) : "v"(from[v]));
#else
  for (long v = 0; v < kLine; v += 2) {
    asm volatile("stnp %q1, %q2, [%0]" : : "r"(to + v), "w"(from[v]), "w"(from[v + 1]) : "memory");
  }
#endif
}

inline void store_line(const Vector* from, volatile Vector* to) {
#pragma GCC unroll 4
  for (long v = 0; v < kLine; ++v) to[v] = from[v];
}

// Goes through `streams` equal parts of an array side by side: many cores fetch more that way than along one.
template <class Visit>
inline void for_each_line(long doubles, long streams, Visit visit) {
  const long part = doubles / kLanes / streams;
  for (long i = 0; i < part; i += kLine) {
    for (long stream = 0; stream < streams; ++stream) visit(stream * part + i);
  }
}

extern "C" void copy_streaming(const Vector* from, Vector* to, long doubles, long streams) {
  for_each_line(doubles, streams, [=](long i) { stream_line(from + i, to + i); });
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

extern "C" void copy_ordinary(const Vector* from, Vector* to, long doubles, long streams) {
  for_each_line(doubles, streams, [=](long i) { store_line(from + i, to + i); });
}

extern "C" void read_only(const volatile Vector* from, Vector*, long doubles, long streams) {
  for_each_line(doubles, streams, [=](long i) { [[maybe_unused]] const Vector first_of_line = from[i]; });
}

// Enough independent chains to hide the latency of every FMA unit. Returns the FLOPs done.
extern "C" long multiply_add(long rounds) {
  constexpr int kChains = kRegisters * 3 / 4;
  const Vector factor = Vector{} + 0.7;
  Vector sums[kChains] = {};
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
    for (int chain = 0; chain < kChains; ++chain) fused_multiply_add(sums[chain], factor, factor);
  }
  return 2 * kLanes * kChains * rounds;
}
