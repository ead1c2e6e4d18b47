// What to say when the passes of a config's loop may have made NaN or infinity.
#pragma once

#include <functional>
#include <string>

#include "engine/exec/results.hpp"
#include "engine/ir/stage.hpp"

namespace fp64sim {

std::string diverging_loop_hint(const Position& loop);

// A loop without `until` is not checked while it runs, so it can only be suspected. This is the first such
// loop for which `is_suspect` holds, or null.
const Loop* find_unchecked_loop(const Stages& stages, const std::function<bool(const Loop&)>& is_suspect);

// If a stage in the loop broke down over NaN or infinity, throws a Breakdown that names the loop.
void blame_loop_for_overflow(const Loop& loop, Index pass, const Breakdown& breakdown);

}  // namespace fp64sim
