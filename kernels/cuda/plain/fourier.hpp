// Line transforms on the kernels of kernels/templates/cuda/fourier.cuh.
#pragma once

#include "kernels/cuda/driver/module.hpp"

namespace fp64sim::cuda {

class Fourier {
 public:
  explicit Fourier(Device& device);
  void run(const FourierLines& lines);  // on the compute lane

 private:
  Device& device_;
  Module module_;
  Function in_shared_memory_;
  Function in_room_;
  Buffer room_;  // for lines that are too long for shared memory
  Index room_doubles_ = 0;
};

}  // namespace fp64sim::cuda
