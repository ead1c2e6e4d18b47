#include <fmt/core.h>
#include <mpi.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "app/command_line.hpp"
#include "app/launch_advice.hpp"
#include "app/standard_streams.hpp"
#include "app/stop_signals.hpp"
#include "engine/core/log.hpp"
#include "engine/exec/signals.hpp"
#include "engine/parallel/communicator.hpp"
#include "engine/parallel/launcher.hpp"
#include "io/arrays/hdf5/hdf5.hpp"
#include "kernels/jit/background.hpp"

namespace fp64sim {
namespace {

void require_vector_instructions() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return;
  throw MachineError("this processor lacks AVX2 or FMA, which fp64sim needs",
                     "in a virtual machine, pass the host's CPU type through");
#endif
}

// The exit code must come through even if the message cannot. What was printed before goes first.
void print_error(const std::string& message) {
  std::fflush(stdout);
  std::fputs((message + "\n").c_str(), stderr);
}

// The other ranks know nothing of this error, and may be waiting for this one.
ExitCode fail_alone(const Error& error) {
  if (world::size() == 1) {
    print_error(error.what());
  } else {
    print_error(fmt::format("rank {}: {}", world::rank(), error.what()));
    MPI_Abort(MPI_COMM_WORLD, static_cast<int>(exit_code(error)));
  }
  return exit_code(error);
}

// Only a warning, since each process may have been given a run of its own.
void warn_if_unjoined() {
  const std::optional<Error> advice = unjoined_processes();
  if (advice && launcher::is_first_process()) log::warning(advice->cause() + "\n  " + advice->hint());
}

ExitCode perform(const Command& command) {
  try {
    world::agree(require_vector_instructions);
    if (command.shares_work) warn_if_unjoined();
    const ExitCode code = command.action();
    world::on_root(finish_standard_output);  // the launcher may kill the root once another rank has left
    return code;
  } catch (const AgreedError& error) {
    if (world::is_root()) print_error(error.what());
    return exit_code(error);
  } catch (const std::exception&) {
    return fail_alone(current_error());
  }
}

ExitCode perform_on_ranks(const Command& command) {
  const MpiSession mpi;
  const Communicator ranks = mpi.all_ranks();
  const world::Scope scope(ranks);
  std::optional<log::Redirect> silence;
  if (!world::is_root()) silence.emplace([](Severity, std::string_view) {});
  return perform(command);
}

}  // namespace
}  // namespace fp64sim

int main(int argc, char** argv) {
  const fp64sim::SignalScope signals(fp64sim::last_stop_signal, std::chrono::steady_clock::now());
  fp64sim::reserve_standard_streams();
  std::signal(SIGXFSZ, SIG_IGN);  // so that a write past `ulimit -f` fails like any other
  const fp64sim::Command command = fp64sim::parse_command_line(argc, argv);
  if (command.stops_gracefully) fp64sim::catch_stop_signals();
  fp64sim::hdf5::take_over_process();  // before MPI, or MPI_Finalize would close the files whose writes
                                       // failed
  const int code = static_cast<int>(fp64sim::perform_on_ranks(command));
  if (fp64sim::jit::has_abandoned_work()) std::_Exit(code);
  return code;
}
