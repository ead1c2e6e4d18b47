// A pass may have a shorter form for a term because of a value: a kernel that is even, or a param that is 0.
// If a gradient varies that value, the short form has the wrong derivative, while the general one would round
// differently from the same run without a gradient. So the term gets both, and is differentiated as
//   where({as differentiated}, general, short)
// The pass `run_forms` then leaves only the short one.
#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim {

TermPtr with_two_forms(const TermPtr& general, const TermPtr& as_run);
TermPtr in_run_form(const TermPtr& term);

void keep_run_forms(Problem& problem, Monitors& monitors);

}  // namespace fp64sim
