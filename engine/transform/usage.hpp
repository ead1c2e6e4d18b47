#pragma once

#include "engine/ir/problem.hpp"
#include "engine/ir/recording.hpp"

namespace fp64sim {

// Follows the stages, sources and monitors in the order in which they run. Sets `written` and
// `past_levels`, and throws ConfigError for a read that has no value: of a scratch field before it is set, or
// beyond a face that has no rule or whose rule cannot reach that far.
void trace_field_usage(Problem& problem, const Monitors& monitors);

// The last of those checks alone, for a pass that is about to copy a term's reads to hidden fields.
void require_boundary_rules(const Problem& problem, const Term& term);

}  // namespace fp64sim
