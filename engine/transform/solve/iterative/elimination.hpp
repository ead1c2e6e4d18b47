// Works out a preconditioner's pivots. `preconditioner.hpp` has the maths.
#pragma once

#include "engine/transform/solve/iterative/preconditioner.hpp"

namespace fp64sim {

// In their order. `first` gets the stages that each solve runs, and `set_up` those that come next, and that
// one unknown with a fixed operator needs only once.
std::vector<Preconditioner::Pivot> eliminate(System& system, Stages& first, Stages& set_up);

}  // namespace fp64sim
