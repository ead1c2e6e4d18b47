// Which MPI library this process uses.
#pragma once

#include <string>
#include <vector>

#include "engine/parallel/mpi/mpi_library.hpp"

namespace fp64sim::mpi {

// The one that fits the launcher, loaded on first use. Throws MachineError if there is none.
const Library& library_for_launcher();

// The one that the caller has started, as mpi4py does. Throws ConfigError if there is none.
Library running_library();

std::vector<std::string> loaded_libraries();  // the paths of all in this process, MPI's or not

}  // namespace fp64sim::mpi
