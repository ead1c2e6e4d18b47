// What an integration's `before` sets belongs to the step's last evaluation, which is not at the step's end.
// So records have it worked out once more, by a copy of `before`:
//
//   integrate: {q: -ddx(p)}             refresh for records:
//   before: {solve: lap(p) == q}   ->     solve lap(p) == q for p
//
// That is not for a field or a scalar that the integration itself or a later stage sets again.
#pragma once

#include "engine/ir/recording.hpp"

namespace fp64sim {

// Fills in the problem's `refresh`. Throws ConfigError.
void add_refresh(Problem& problem, const Monitors& monitors);

}  // namespace fp64sim
