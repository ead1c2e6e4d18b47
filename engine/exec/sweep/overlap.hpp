// Computes the interior of a block while its halo travels, and the rim afterwards.
//
// Several batches may do so. Each one's interior lies within the last one's, by the larger of their reaches:
//
//   batch 0   rim | interior        |  rim
//   batch 1   rim   | interior    |    rim
//
// So it reads only cells that are ready, and overwrites none that an earlier batch's rim has yet to read.
#pragma once

#include <span>

#include "engine/exec/exchange/halo_exchange.hpp"
#include "engine/exec/sweep/batch.hpp"

namespace fp64sim {

// How many of a sweep's first groups it takes to hide an exchange of so many bytes, as far as that pays.
std::size_t groups_to_overlap(std::span<const Group> groups, const Accelerator& costs, double bytes,
                              bool is_direct);

// Finishes an exchange that has been packed, and runs some of the first `batches` with it. Returns how many.
// If it is given several, each must fill the ghosts that it reads of any buffer that a later one writes.
std::size_t run_with_exchange(std::span<Batch> batches, HaloExchange& exchange, const Index3& halo_width,
                              const SweepContext& context, const Decomposition& decomposition,
                              Backend& backend);

}  // namespace fp64sim
