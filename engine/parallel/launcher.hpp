// What started this process, as far as its environment tells.
#pragma once

namespace fp64sim::launcher {

// Whether this is one of several processes that MPI can join together. Starting MPI in any other process is
// needless, and inside a Slurm step it can abort or hang.
bool offers_mpi();

// How many processes were started together with this one, whether or not MPI can join them. 1 if unknown.
int processes();
bool is_first_process();

bool is_mpirun();  // Open MPI's or MPICH's, which can bind ranks to cores

}  // namespace fp64sim::launcher
