#pragma once

#include <functional>

#include "app/exit_code.hpp"

namespace fp64sim {

struct Command {
  std::function<ExitCode()> action;  // for all ranks to call, once MPI has started
  bool stops_gracefully = false;     // on a signal
  bool shares_work = false;  // among the ranks, so that processes which MPI has not joined each do all of it
};

// Bad usage and --help give actions too, so that one rank prints.
Command parse_command_line(int argc, char** argv);

}  // namespace fp64sim
