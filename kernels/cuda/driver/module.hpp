// CUDA text to kernels on the device, through NVRTC and the cache.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "kernels/cuda/driver/device.hpp"

namespace fp64sim::cuda {

// The bytes of a kernel's one argument, a struct whose members all have sizes that are multiples of 8.
class Arguments {
 public:
  static constexpr std::size_t kMostBytes = 32764;

  template <class T>
  Arguments& add(const T& member) {
    static_assert(sizeof member % sizeof(std::uint64_t) == 0);
    bytes_.append(reinterpret_cast<const char*>(&member), sizeof member);
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

struct Function {
  CUfunction handle = nullptr;
  unsigned shared_bytes = 0;

  // The grid has one axis, the only one that may pass 65,535 blocks. `threads` is in array order.
  void launch(Index blocks, const Index3& threads, const Arguments& arguments, CUstream stream) const;
};

// A kernel `name` that passes its argument, of type `argument_type`, to `function`.
// The compiler leaves registers for `resident_blocks` on a multiprocessor.
std::string print_kernel(std::string_view name, std::string_view function, std::string_view argument_type,
                         int threads, int resident_blocks = 1);

// What every module starts with, then these files of kernels/templates.
std::string module_text(std::initializer_list<std::string_view> templates);

// Compiles these side by side, and leaves their code idle for the Modules to come. It skips those that
// another rank or process is compiling, for which a Module then waits.
void load_in_parallel(Device& device, std::span<const std::string> sources);

// Two that live at once never share their code, since each has its own variables.
class Module {
 public:
  Module(Device& device, const std::string& source);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  Function function(const std::string& name, Index shared_bytes = 0) const;
  void set_variable(const std::string& name, std::span<const double> values);

 private:
  Device& device_;
  LoadedModules::node_type code_;
};

}  // namespace fp64sim::cuda
