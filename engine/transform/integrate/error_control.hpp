// Takes one dt in substeps whose error is within the tolerance:
//
//   for each pass over dt:
//     until it lands on dt:
//       try a substep; keep it if its error is small enough, else put everything back
//       choose the next one's size
//
// The error is measured against each component's range. A field that starts from rest has none yet, and its
// first substep would be wrong by the same share of itself, however short it was. So once a range widens a
// hundredfold, the rest of the pass becomes a loose trial, and the next pass knows what range to expect. A
// pass that finds much less than it expected is taken again too, so a wrong trial costs only time.
#pragma once

#include <span>

#include "engine/ir/problem.hpp"

namespace fp64sim::integrate {

// `earlier` and `later` are the stages of the step round this one.
Stages controlled_step(Problem& problem, const Integration& integration, std::span<const Stage> earlier,
                       std::span<const Stage> later);

}  // namespace fp64sim::integrate
