// Runs a pass whose totals keep an axis.
#pragma once

#include "kernels/cpu/compiled_pass.hpp"

namespace fp64sim {

// `stored` is the layout as stored, and `box` is in that order too.
void run_keeping_axis(const Launch& launch, const Layout& stored, const Box& box, int threads);

}  // namespace fp64sim
