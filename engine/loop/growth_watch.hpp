// Ends a run whose dt turns out unstable on the way. Each check for NaN also gives the range of each field.
// Where one has widened tenfold, the test of stability is put to the values round its furthest cell.
//
// It looks only at fixed steps and at the end, and checkpoints hold the ranges that it compares with. So its
// verdict does not depend on the ranks, or on where the run was stopped.
#pragma once

#include <optional>
#include <span>

#include "engine/exec/executor.hpp"

namespace fp64sim {

// All of these are collective, and do nothing for a problem that is not watched. The ranges are those that
// `Executor::survey` gives now.

bool knows_earlier_ranges(const Problem& problem, const Executor& executor);
void note_first_ranges(const Problem& problem, Executor& executor, std::span<const FieldRange> ranges);

// At the last step, every field is looked at. Only a regular look notes ranges, since a run may be extended.
std::optional<Error> find_numerical_growth(const Problem& problem, Executor& executor,
                                           std::span<const FieldRange> ranges, bool is_regular, bool is_last);

}  // namespace fp64sim
