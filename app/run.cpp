// `fp64sim run`.
#include "app/commands.hpp"
#include "app/console.hpp"

namespace fp64sim {

ExitCode run_command(const RunOptions& options) {
  Console console;
  const bool finished = run_on_screen(run_request(options), options.quiet, options.profile, console);
  return finished ? ExitCode::success : ExitCode::interrupted;
}

}  // namespace fp64sim
