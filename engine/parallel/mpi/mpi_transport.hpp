// Ranks that are MPI's processes.
#pragma once

#include <memory>
#include <string>

#include "engine/parallel/transport.hpp"

namespace fp64sim {

// Collective. Duplicates the communicator with this MPI_Comm_c2f handle, so that our messages cannot meet
// those of its owner. Throws ConfigError if MPI is not running.
std::unique_ptr<Transport> mpi_transport(int fortran_handle);

// Starts MPI if a launcher has started several processes, and ends it. For a program's `main` alone.
// Throws MachineError if MPI cannot be loaded, or does not join them.
class MpiSession {
 public:
  MpiSession();
  ~MpiSession();
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;

  Transport& all_ranks() const { return all_ ? *all_ : alone(); }

 private:
  std::unique_ptr<Transport> all_;
};

void abort_mpi(int exit_code);  // ends all of the launcher's processes

// Of the library that a launcher's processes use. These throw MachineError if there is none.
std::string mpi_library();       // its name, release and path
bool mpi_knows_if_cuda_aware();  // once it has started

}  // namespace fp64sim
