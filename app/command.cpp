#include "app/command.hpp"

#include <fmt/core.h>

#include <chrono>
#include <csignal>
#include <cstdio>

#include "app/command_line.hpp"
#include "app/standard_streams.hpp"
#include "app/stop_signals.hpp"
#include "library/hardware/launch_advice.hpp"
#include "library/program.hpp"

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

ExitCode exit_code_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::config:
      return ExitCode::bad_input;
    case ErrorKind::diverged:
      return ExitCode::diverged;
    case ErrorKind::interrupted:
      return ExitCode::interrupted;
    default:
      return ExitCode::machine_failed;
  }
}

ExitCode fail(const CaughtError& caught) {
  const ExitCode code = exit_code_for(caught.error.kind());
  if (caught.on_all_ranks || ranks::count() == 1) {
    if (ranks::is_root()) print_error(caught.error.what());
  } else {
    print_error(fmt::format("rank {}: {}", ranks::own(), caught.error.what()));
    ranks::abort_all(static_cast<int>(code));
  }
  return code;
}

ExitCode perform(const Command& command) {
  try {
    ranks::agree(require_vector_instructions);
    if (command.shares_work) warn_if_unjoined();
    const ExitCode code = command.action();
    ranks::on_root(finish_standard_output);  // the launcher may kill the root once another rank has left
    return code;
  } catch (const std::exception&) {
    return fail(caught_error());
  }
}

}  // namespace

int run_command_line(int argc, char** argv) {
  const auto start = std::chrono::steady_clock::now();
  reserve_standard_streams();
  std::signal(SIGXFSZ, SIG_IGN);  // so that a write past `ulimit -f` fails like any other
  const Command command = parse_command_line(argc, argv);
  if (command.stops_gracefully) catch_stop_signals();
  try {
    return run_program([&] { return static_cast<int>(perform(command)); }, last_stop_signal, start);
  } catch (const MachineError&) {
    return static_cast<int>(fail(caught_error()));
  }
}

}  // namespace fp64sim
