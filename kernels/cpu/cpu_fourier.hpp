// Line transforms on the kernel of kernels/templates/cpu/cpu_fourier.hpp.
#pragma once

#include "engine/backend/fourier_lines.hpp"
#include "kernels/jit/host_compiler.hpp"

namespace fp64sim {

template <class Lines>  // FourierLines or RealLines
class CpuFourier {
 public:
  CpuFourier();
  void run(const Lines& given, int threads) const;

 private:
  HostLibrary library_;
  void (*function_)(const Lines&, long long begin, long long end, double* room);
};

}  // namespace fp64sim
