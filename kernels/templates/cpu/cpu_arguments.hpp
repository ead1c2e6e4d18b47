// What the cpu backend hands to a compiled kernel. Both sides compile this text, so it includes nothing.
// Triples are in storage order.
#ifndef FP64SIM_CPU_ARGUMENTS
#define FP64SIM_CPU_ARGUMENTS

namespace fp64sim {

struct Total;

struct CpuArguments {
  double* const* buffers;
  const double* uniforms;
  const double* const* tables;  // the weights of each convolution
  Total* const* totals;         // this thread's own
  void (*add_to_total)(Total* const* totals, int number, int column, int reduce, double term);
  long long row, plane, channel;  // as in Layout
  long long block[3];             // its first cell
  long long shape[3];
  bool is_alone;               // no other pass works on these cells while they are in the cache
  const double* const* ahead;  // rows to prefetch, at the same x as the box's own
  long long ahead_count;
};

struct CpuBox {
  long long lo[3], hi[3];
};

using CpuKernel = void (*)(const CpuArguments&, const CpuBox&);

}  // namespace fp64sim

#endif
