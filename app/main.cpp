#include <fmt/core.h>
#include <mpi.h>

#include <cstdio>

#include "app/command_line.hpp"
#include "engine/core/log.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/run/signals.hpp"
#include "io/arrays/hdf5.hpp"

namespace fp64sim {
namespace {

void require_vector_instructions() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return;
  throw MachineError("this processor lacks AVX2 or FMA, which fp64sim needs",
                     "in a virtual machine, pass the host's CPU type through");
#endif
}

// The other ranks know nothing of this error, and may be waiting for this one.
ExitCode fail_alone(const Error& error) {
  if (world::size() == 1) {
    fmt::print(stderr, "{}\n", error.what());
  } else {
    fmt::print(stderr, "rank {}: {}\n", world::rank(), error.what());
    MPI_Abort(MPI_COMM_WORLD, static_cast<int>(error.code()));
  }
  return error.code();
}

ExitCode perform(const Command& command) {
  try {
    if (!world::is_root()) log::redirect([](log::Level, std::string_view) {});
    world::agree(require_vector_instructions);
    return command.action();
  } catch (const AgreedError& error) {
    if (world::is_root()) fmt::print(stderr, "{}\n", error.what());
    return error.code();
  } catch (const Error& error) {
    return fail_alone(error);
  } catch (const std::bad_alloc&) {
    return fail_alone(MachineError("out of memory"));
  } catch (const std::exception& error) {
    return fail_alone(InternalError(error.what()));
  }
}

}  // namespace
}  // namespace fp64sim

int main(int argc, char** argv) {
  const fp64sim::Command command = fp64sim::parse_command_line(argc, argv);
  if (command.stops_gracefully) fp64sim::catch_stop_signals();
  fp64sim::hdf5::initialize();  // before MPI, or MPI_Finalize would close the files whose writes failed
  const fp64sim::MpiSession mpi;
  const fp64sim::ExitCode code = fp64sim::perform(command);
  std::fflush(stdout);  // the launcher may kill this rank as soon as another has left
  return static_cast<int>(code);
}
