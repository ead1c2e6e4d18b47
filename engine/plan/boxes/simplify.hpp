// Takes out of a pass what a box does not need. The FMAs are already formed, so no rounding can change. Each
// result has the buffers and the uniforms of the pass that it is made from, whether it uses them or not.
#pragma once

#include <span>
#include <vector>

#include "engine/plan/boxes/conditions.hpp"

namespace fp64sim {

// `where(1, a, b)` is a, and so is `1 * a`. But `0 * a` stays unless a is known to be finite and of one
// sign, and so does `a + 0`, which turns -0 into +0.
Pass simplified_on(const BoxFacts& facts, Pass pass);

Pass with_stores(Pass pass, std::vector<Store> stores);

// Without the stores of a cell's old value. For each buffer, `old` names the one that has that.
Pass without_kept_values(const Pass& pass, std::span<const int> old);

}  // namespace fp64sim
