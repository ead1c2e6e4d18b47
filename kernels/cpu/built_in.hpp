#pragma once

#include "kernels/built_in/interpreter.hpp"
#include "kernels/built_in/kernels.hpp"
#include "kernels/jit/host_compiler.hpp"

namespace fp64sim {

// Those for `cpu_target()`.
inline const BuiltInKernels& built_in_kernels() {
  [[maybe_unused]] const CpuTarget& target = cpu_target();  // which refuses a CPU that has neither
#if defined(__x86_64__)
  return target.is_avx512() ? kAvx512Kernels : kAvx2Kernels;
#else
  return kNeonKernels;
#endif
}

inline const Interpreter& built_in_interpreter() {
#if defined(__x86_64__)
  return cpu_target().is_avx512() ? kAvx512Interpreter : kAvx2Interpreter;
#else
  return kNeonInterpreter;
#endif
}

}  // namespace fp64sim
