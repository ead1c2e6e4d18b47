// A field with `every_time` is linear between its file's frames. So hidden fields hold the frames round the
// present time, and a stage computes the field from them wherever the time moves:
//
//   f: {frames: {every_time: 2}}        u = u + dt * f
//   u = u + dt * f                 ->   f = {f, frame 0} + $0 * ({f, frame 1} - {f, frame 0})
//
// The executor fills those fields and sets the scalars before each step (engine/exec/frames). A field with
// `every` needs no stage, since the executor gives it each frame as it is.
#pragma once

#include <span>

#include "engine/ir/problem.hpp"

namespace fp64sim {

// Completes each field's feed. It comes before the integrators are expanded. Throws ConfigError.
void expand_frames(Problem& problem);

// Lets the fields that an integration reads follow t through `stages`, which it was expanded to.
void follow_frames(const Problem& problem, const Stage& integration, std::span<const Stage> later,
                   Stages& stages);

}  // namespace fp64sim
