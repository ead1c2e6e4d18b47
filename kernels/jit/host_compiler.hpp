// C++ text to callable code for this CPU, through a compiler and the cache.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/core/error.hpp"

namespace fp64sim {

// The vector instructions that generated code may use.
struct CpuTarget {
  std::string name;  // "AVX-512", "AVX2" or "NEON"
  int lanes;         // doubles in a vector
  int registers;     // vector registers

  bool is_avx512() const { return lanes == 8; }
};

// The best that this CPU has, unless FP64SIM_CPU=avx2 asks for less.
const CpuTarget& cpu_target();

// The paths of those to try in turn: FP64SIM_CXX alone, or else `c++` and the one that pip has brought.
std::vector<std::string> host_compilers();
MachineError no_compiler();  // what to say if there is none

class HostLibrary {
 public:
  // `source` is C++20 that includes no header. It may call functions of the libraries that this program links
  // to. Throws MachineError if it is not in the cache and there is no compiler that works.
  // Each of the `units` needs only `source` before it, so several compilers can share them.
  explicit HostLibrary(const std::string& source, std::span<const std::string> units = {});
  void* symbol(const std::string& name) const;

 private:
  std::shared_ptr<void> handle_;
};

}  // namespace fp64sim
