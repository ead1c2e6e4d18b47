#pragma once

#include "engine/analysis/linear_step.hpp"

namespace fp64sim {

// A few cells in which the step's coefficients are least or greatest, and so the likeliest to be unstable.
// They are picked from cells spread over the grid, and from those that hold the extremes of an input file.
// Only `share` of a file is read, and of a very large share only evenly spaced tiles.
CellSamples extreme_cells(const LinearStep& step, Share share);

}  // namespace fp64sim
