// What started this process, as far as its environment tells.
#pragma once

#include <filesystem>

namespace fp64sim::launcher {

// Whether this is one of several processes that MPI can join together. Starting MPI in any other process is
// needless, and inside a Slurm step it can abort or hang.
bool offers_mpi();
bool is_one_of_slurms_tasks();  // of several, with no other launcher in between

// Whose libraries it can join. With `pmi`, as under `srun --mpi=pmi2`, that is MPICH and some Open MPIs.
enum class Kind { open_mpi, mpich, pmi, other };
Kind kind();

// The mpirun, or its daemon, that this process descends from. Empty if there is none.
std::filesystem::path program();

// How many processes were started together with this one, whether or not MPI can join them. 1 if unknown.
int processes();
bool is_first_process();

bool is_mpirun();  // Open MPI's or MPICH's, which can bind ranks to cores

}  // namespace fp64sim::launcher
