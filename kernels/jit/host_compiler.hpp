// C++ text to callable code for this CPU, through a compiler and the cache.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/core/error.hpp"
#include "kernels/jit/cache.hpp"
#include "kernels/jit/process.hpp"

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

// The compilers and all that they are run with, as those were when this was made.
class Toolchain {
 public:
  struct Compiler {
    std::string path;
    std::string identity;
  };

  Toolchain();

  const std::vector<Compiler>& compilers() const { return compilers_; }  // to try in turn
  MachineError lack_of_compiler() const;                                 // and of an entry in the cache
  CacheKey key_for(std::string source, std::string compiler) const;

  // A library's bytes, or MachineError. Each of the `units` needs only `source` before it, so several
  // processes can share them.
  std::string compile(const Compiler& compiler, const std::string& source,
                      std::span<const std::string> units) const;
  void leave_cores_to_run();  // half of them

 private:
  std::vector<Compiler> compilers_;
  std::vector<std::string> flags_;
  MachineError missing_;
  std::filesystem::path cache_;
  jit::Surroundings surroundings_;
  std::size_t most_processes_;
};

class HostLibrary {
 public:
  // `source` is C++20 that includes no header. It may call functions of the libraries that this program links
  // to. Throws MachineError if it is not in the cache and there is no compiler that works.
  explicit HostLibrary(const std::string& source);
  static HostLibrary from_bytes(const std::string& bytes);

  void* find(const std::string& name) const;  // or null
  void* symbol(const std::string& name) const;

 private:
  HostLibrary() = default;
  std::shared_ptr<void> handle_;
};

}  // namespace fp64sim
