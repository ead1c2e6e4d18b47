// How many ranks this process runs as threads of its own.
#pragma once

#include "io/config/config.hpp"

namespace fp64sim {

// The command takes as many of the node's GPUs as pay. A library's caller has other plans for them.
enum class Caller { command, program };

// Whether `auto` should take the CPU for a small job. Once CUDA has started, the caller can no longer fork.
bool may_leave_gpu_alone(const RunSettings& settings, Caller caller);

// Collective, among a launcher's ranks. Each of those is one rank, so they get 1, and an AgreedError if the
// settings ask for another count than theirs.
int choose_team_size(const Problem& problem, const Recording& recording, const RunSettings& settings,
                     Caller caller);
inline int choose_team_size(const Config& config, Caller caller) {
  return choose_team_size(config.problem, config.recording, config.run, caller);
}

}  // namespace fp64sim
