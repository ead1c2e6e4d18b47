// The CPU's kernels that take all their shapes as data. They are compiled into the library, once for each
// width of vector, so they wait for no compiler. This includes no header with code, since a copy of an inline
// function that was compiled for AVX-512 could replace everyone else's.
#pragma once

#include "engine/backend/correlation_arguments.hpp"
#include "engine/backend/fourier_lines.hpp"
#include "kernels/templates/common/layer_arguments.hpp"

namespace fp64sim {

// The taps of a panel with one output, as [plane][row][length]. Each row is the one before, a row further on.
struct TapRows {
  long long planes, rows, length;
};

struct BuiltInKernels {
  static constexpr int kStrip = 3;  // vectors
  // The blocks of `run_rows`: of rows that share their loads, or else of one row.
  static constexpr int kSharingRows = 3, kSharingVectors = 4, kLoneRowVectors = 8;

  int panel;  // the most outputs in one
  int chunk;  // the most vectors in a call of `run_layer`
  void (*run_layer)(const LayerArguments&, long long begin, long long end);
  void (*run_rows)(const LayerArguments&, const TapRows&, long long begin, long long end);
  void (*transform)(const FourierLines&, long long begin, long long end, double* room);
  void (*transform_real)(const RealLines&, long long begin, long long end, double* room);
  void (*correlate_patch)(const CorrelationArguments&, const SumPatch&, long long tile, double* room);
};

extern const BuiltInKernels kAvx512Kernels, kAvx2Kernels, kNeonKernels;  // those of its processor exist

}  // namespace fp64sim
