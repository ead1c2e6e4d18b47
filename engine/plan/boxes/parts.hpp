// A kernel computes both branches of a `where` in every cell. If the condition follows from the position, a
// call also gets parts, each of which computes one box with only what that box needs:
//
//                                            m = b * m + d(p)   on x 0 to 16, and on x 176 to 192
//   m = where(x < 16 or x > 176,      ->
//             b * m + d(p), m)               and m is neither read nor written between them
//
// This works on the finished pass, since a simpler term would have other FMAs. The call stays one node of a
// sweep, with the reach of the whole pass. A host runs the parts; a GPU runs them only if it expects that to
// be quicker than the whole pass, which it can fuse.
//
// A field that is read at its neighbours goes to a spare buffer. If it changes in few cells, the parts write
// only those there, and then copy them back. The two buffers change places, which undoes the swap that
// follows.
#pragma once

#include <optional>

#include "engine/plan/lower/graph.hpp"

namespace fp64sim {

// As `add_call`, for a pass that stores to fields over the whole grid, and does so again and again.
Call add_call_with_parts(Plan& plan, Graph::Extract extract);

// FP64SIM_BOXES, for tests and tuning: 0 splits nothing, and 1 all that can be, whatever it costs.
std::optional<bool> forced_boxes();

}  // namespace fp64sim
