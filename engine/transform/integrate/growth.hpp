// Finds growth that a substep is too long for, whether plain or in swings. A seed that is small beside its
// field's range makes no error that counts, however wrongly it is stepped, and yet it decides what the field
// becomes. An implicit method even damps it.
#pragma once

#include <optional>

#include "engine/transform/integrate/jacobian.hpp"

namespace fp64sim::integrate {

// Where a component rests, nothing is there to grow. A gradient asks what would grow if there were.
enum class Seeds { where_moving, everywhere };

// After the pair's stages: the substep, over the longest that follows the fastest growth in any cell. It adds
// the stages that this needs, and the result reads only scalars. None if there is nothing to look for.
std::optional<Expression> growth_in_substep(const Substep& substep, const EmbeddedPair& pair,
                                            const Jacobian& jacobian, Seeds seeds, Stages& stages);

}  // namespace fp64sim::integrate
