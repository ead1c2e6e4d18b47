// Where coefficients vary, a cell that is unstable by itself may be held in check by its neighbours. This
// takes real steps of a small change on a patch of the grid, with each cell's own coefficients and with the
// walls.
#pragma once

#include "engine/analysis/stability/amplification.hpp"

namespace fp64sim::stability {

// The logarithm of how much the change of `field` grows in the second half of these steps, by when what
// merely settles has done so. The change starts as the wave, and stays 0 round the patch. NaN if a `solve` or
// anything unknown acts on the field.
double growth_on_patch(TangentStep& step, const Index3& middle, const Wave& wave, int field, Index steps);

}  // namespace fp64sim::stability
