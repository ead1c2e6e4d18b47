// The cores that a rank may use.
#pragma once

namespace fp64sim {

struct Cores {
  int threads;  // OMP_NUM_THREADS, or else the rank's cores, shared with the node's ranks that may use them
                // too
  int idle;     // on this node: those that mpirun may use, but has bound no rank to
};

Cores count_cores();  // collective

}  // namespace fp64sim
