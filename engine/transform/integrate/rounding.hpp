// How far rounding may move a term's value when the fields and scalars move, in units of epsilon. Each
// operation adds the size of its result, and passes on that of its operands by its derivative:
//   k * (a - b)   gives   abs(k * (a - b)) + abs(k) * (abs(a - b) + abs(a) + abs(b))
// It is meant for the largest value over the grid, so it leaves out shifts.
#pragma once

#include <functional>
#include <optional>

#include "engine/ir/algebra.hpp"

namespace fp64sim::integrate {

// It has the term's channels, or one for all. It may be NaN or infinite where a slope is, and may have
// reductions inside reductions.
algebra::Expression rounding_in(const Problem& problem, const algebra::Expression& value);

// The same bound if no operation rounds, and instead each part for which `moves` has a size moves by that.
using Moves = std::function<std::optional<algebra::Expression>(const TermPtr& part)>;
algebra::Expression change_in(const Problem& problem, const algebra::Expression& value, const Moves& moves);

}  // namespace fp64sim::integrate
