// What a backend does for a Correlation: a product of matrices, taps by cells times cells by outputs, for
// each tile. engine/plan/correlation.hpp gives the order of the roundings.
#pragma once

#include <vector>

#include "engine/backend/correlation_arguments.hpp"
#include "engine/core/box.hpp"

namespace fp64sim {

struct TiledCorrelation {
  CorrelatedBox box{};
  std::vector<long long> taps{};
  std::vector<SumPatch> patches{};  // they cover each sum once

  Index tiles() const { return box.tiles[0] * box.tiles[1] * box.tiles[2]; }

  std::vector<SumPatch> patches_of_at_most(Index most_taps, Index most_outputs) const;
};

// Both calls work on the compute lane, in device memory.
class CorrelationKernel {
 public:
  virtual ~CorrelationKernel() = default;

  // The pointers and `adds` are as in CorrelationArguments.
  virtual void sum_tiles(const double* input, const double* cotangent, double* sums, bool adds) = 0;
  // table[i] += (sums[0][i] + sums[1][i]) + ..., where each of the tiles has `length` sums.
  virtual void add_up(const double* sums, Index tiles, Index length, double* table) = 0;
};

}  // namespace fp64sim
