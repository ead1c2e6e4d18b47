// Line transforms on the kernels of kernels/templates/cuda/fourier.cuh.
#pragma once

#include "kernels/cuda/arguments.hpp"
#include "kernels/cuda/driver/module.hpp"

namespace fp64sim::cuda {

class Fourier {
 public:
  enum class Kind { complex, real };

  Fourier(Device& device, Kind kind);
  // On the compute lane. The lines must be of its kind.
  void run(const FourierLines& lines) { launch(Arguments().add(lines), lines, lines.length); }
  void run(const RealLines& real) {
    launch(Arguments().add(real), real.lines, real.lines.length + RealLines::kSpareElements);
  }

 private:
  void launch(Arguments arguments, const FourierLines& lines, Index elements);

  Device& device_;
  Module module_;
  Function in_shared_memory_;
  Function in_room_;
  Buffer room_;  // for lines that are too long for shared memory
  Index room_doubles_ = 0;
};

}  // namespace fp64sim::cuda
