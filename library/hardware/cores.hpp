// The cores that a rank may use.
#pragma once

namespace fp64sim {

struct Cores {
  int threads;  // OMP_NUM_THREADS, or else the rank's cores, shared with the node's ranks that may use them
                // too
  int idle;     // on this node: those that mpirun may use, but has bound no rank to
};

Cores count_cores();  // collective

// For each rank that is a thread. Under OMP_PROC_BIND they would all be bound to the first core.
void spread_over_places();

}  // namespace fp64sim
