// Takes shifts, kernels and channels off a term, down to its reads of some fields:
//   (k * u)[x+1] - lap(u^2)   becomes   k[x+1] * u[x+1] - (u[x-1]^2 + -2 * u^2 + u[x+1]^2)
#pragma once

#include <set>

#include "engine/ir/problem.hpp"

namespace fp64sim {

// One channel of a term, with only term::Apply between it and each read of the fields, as far as that can be
// done: a reduction, a seed or a kernel that mixes channels is left as it is. The reads have one channel, and
// may have a stencil. A part that reads none of the fields stays whole, under Shifted and Picked.
// The result equals the term but for rounding. It is null if it would pass the limits on nodes or depth.
TermPtr with_single_reads(const Problem& problem, const TermPtr& term, const std::set<int>& fields,
                          int channel = 0);

}  // namespace fp64sim
