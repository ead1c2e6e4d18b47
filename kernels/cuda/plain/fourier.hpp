// Line transforms on the kernel of kernels/templates/cuda/fourier.cuh.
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
  Function function_;
  Buffer room_;
  Index room_doubles_ = 0;
};

}  // namespace fp64sim::cuda
