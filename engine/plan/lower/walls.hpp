// Boundary rules as ordinary passes over ghost cells.
#pragma once

#include "engine/plan/plan.hpp"

namespace fp64sim {

// Fills in every field's `periodic`, `walls` and `first_ghosts`. The reaches and samplings must be final.
void lower_walls(Plan& plan);
void lower_walls(Plan& plan, FftConvolution& fft);

Wall::Fold fold_of(Rule rule);  // which cell of the grid a ghost is made from

}  // namespace fp64sim
