// Ends the run where a table with `outside: error` is left. Kernels never branch for that, since they also
// compute halos, both sides of a `where`, and trial values. Plain stages test the arguments that count:
//
//   T = T + k(T)   ->   $0 = min(where(T < 300, T, 300)) and $1 = max(where(900 < T, T, 900))
//                       require 300 <= $0; require $1 <= 900
//                       T = T + k(T)
//
// A `solve` is tested at its answer. Error control notes the extremes of the substeps that it keeps, and
// they are tested after it. An argument that is the same in every cell needs no reduction, and one of the
// position alone is tested once, in `setup`.
#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim {

void add_table_checks(Problem& problem, Monitors& monitors);

}  // namespace fp64sim
