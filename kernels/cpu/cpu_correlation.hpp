#pragma once

#include <vector>

#include "kernels/reference/plain_correlation.hpp"

namespace fp64sim {

// Shares the tiles and patches among the threads, on the kernel of kernels/templates/cpu/cpu_correlation.hpp.
class CpuCorrelation : public PlainCorrelation {
 public:
  CpuCorrelation(const TiledCorrelation& correlation, int threads);

  void sum_tiles(const double* input, const double* cotangent, double* sums, bool adds) override;

 private:
  int team_;
  std::vector<SumPatch> patches_;
  Index room_ = 0;  // for each thread, in doubles
  std::vector<double> rooms_;
};

}  // namespace fp64sim
