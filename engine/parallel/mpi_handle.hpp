// For the few files that call MPI themselves.
#pragma once

#include <mpi.h>

namespace fp64sim::world {

MPI_Comm mpi_handle();  // MPI_COMM_NULL for a process that is alone

}  // namespace fp64sim::world
