// `fp64sim run`.
#include "app/commands.hpp"
#include "app/console.hpp"
#include "library/run/folder_run.hpp"

namespace fp64sim {

ExitCode run_command(const RunOptions& options) {
  Console console;
  RunLog run_log;
  const Config config = configure(options);
  console.set_quiet(config.run.quiet);
  const Progress end = run_in_folder(config, folder_options(options), run_log,
                                     [&](const Progress& progress) { console.show(progress); });
  return end.status == Status::interrupted ? ExitCode::interrupted : ExitCode::success;
}

}  // namespace fp64sim
