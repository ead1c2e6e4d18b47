#pragma once

#include "engine/backend/correlation.hpp"

namespace fp64sim {

// One sum after another. These are the bits that every backend must give.
class PlainCorrelation : public CorrelationKernel {
 public:
  explicit PlainCorrelation(TiledCorrelation correlation);

  void sum_tiles(const double* input, const double* cotangent, double* sums, bool adds) override;
  void add_up(const double* sums, Index tiles, Index length, double* table) override;

 protected:
  TiledCorrelation work_;
};

}  // namespace fp64sim
