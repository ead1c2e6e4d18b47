// Chooses a run's fused kernels before its first step, while its buffers hold nothing that a trial could
// spoil.
#pragma once

#include "engine/exec/points/points.hpp"
#include "engine/exec/points/sources.hpp"
#include "engine/exec/sweep/sweep.hpp"

namespace fp64sim {

// Local. Leaves the storage full of zeros.
FusedKernels choose_fused_kernels(const SweepContext& context, Storage& storage, Backend& backend,
                                  const Sources& sources, const Probes& probes, const Probes& of_cotangents);

}  // namespace fp64sim
