// IDR(4) of van Gijzen and Sonneveld (2011), for the systems that defeat BiCGStab, which is IDR(1). It keeps
// four earlier steps and their images, and so needs hardly more cycles than GMRES would, with all of them.
#pragma once

#include "engine/transform/solve/iterative/krylov.hpp"

namespace fp64sim {

inline constexpr int kIdrSteps = 4;

struct IdrStages {
  Stages start;      // of a round
  Stages iteration;  // as those of `krylov`, with one cycle more than it has steps
};

IdrStages idr_stages(const Krylov& krylov);

}  // namespace fp64sim
