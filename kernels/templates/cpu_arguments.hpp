// What the cpu backend hands to a compiled kernel. Both sides compile this text, so it includes nothing.
#ifndef FP64SIM_CPU_ARGUMENTS
#define FP64SIM_CPU_ARGUMENTS

namespace fp64sim {

struct Total;

// How many other passes work on a cell while it is in the cache.
enum class Reuse { none, little, much };

struct CpuArguments {
  double* const* buffers;
  const double* uniforms;
  const double* const* tables;  // the weights of each convolution
  Total* totals;                // this thread's own
  void (*add_to_total)(Total* totals, int number, int reduce, double term);
  long long row, plane, channel;  // as in Layout
  long long block[3];             // its first cell
  long long shape[3];
  Reuse reuse;
};

struct CpuBox {
  long long lo[3], hi[3];
};

using CpuKernel = void (*)(const CpuArguments&, const CpuBox&);

}  // namespace fp64sim

#endif
