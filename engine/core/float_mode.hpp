#pragma once

#include <cfenv>

namespace fp64sim {

// While it lives, the thread rounds to nearest and keeps subnormal numbers. Each thread that computes needs
// one. OpenMP's threads are shared with other libraries, and keep the mode of whoever started them, as after
// torch.set_flush_denormal(True) or a library built with -ffast-math.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&own_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&own_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t own_{};
};

}  // namespace fp64sim
