// Finds real growth that a substep is too long for. A seed that is small beside its field's range makes no
// error that counts, however wrongly it is stepped, and yet it decides what the field becomes. An implicit
// method even damps it.
#pragma once

#include <optional>

#include "engine/transform/integrate/substep.hpp"

namespace fp64sim::integrate {

// After the pair's stages: the substep, over the longest that follows the fastest growth in any cell. It adds
// the stages that this needs, and the result reads only scalars. None if there is nothing to look for.
std::optional<Expression> growth_in_substep(const Substep& substep, const EmbeddedPair& pair, Stages& stages);

// Likewise: about the rate of the mode that decays or swings fastest, whether the solution holds it or not.
std::optional<Expression> fastest_rate(const Substep& substep, Stages& stages);

}  // namespace fp64sim::integrate
