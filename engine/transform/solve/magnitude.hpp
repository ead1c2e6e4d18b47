// What a term would come to if nothing in its sums cancelled. Its rounding is about epsilon times that.
//   a - 2 * b[x+1]   gives   abs(a) + 2 * abs(b)
// It is meant for totals over the grid, so it may leave out shifts.
#pragma once

#include <map>
#include <vector>

#include "engine/ir/algebra.hpp"

namespace fp64sim {

// By field, the terms that it may have been set to.
using Origins = std::map<int, std::vector<TermPtr>>;

// Those that can be worked out again where this equation stands. A term that reads its own field is none.
Origins origins_at(const Problem& problem, const Equation& equation);

// A field brings the rounding of its origins with it, as a stored divergence does. The result has one
// channel.
algebra::Expression magnitude(const Problem& problem, const TermPtr& term, const Origins& origins);

}  // namespace fp64sim
