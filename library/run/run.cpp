#include "fp64sim/run.hpp"

#include "library/configure.hpp"
#include "library/run/folder_run.hpp"
#include "library/session.hpp"

namespace fp64sim {

Results run(const Yaml& config, const FolderOptions& folder, const Changes& changes, const Options& options) {
  const Session session(options);
  return session.call([&] {
    RunLog run_log;
    Config read = configure(config, changes, options, folder);
    const RunSettings settings = read.run;
    const Progress end =
        run_in_folder(std::move(read), Caller::program, folder, run_log, [&](const Progress& progress) {
          if (!settings.quiet) session.show(progress);
        });
    if (end.status == Status::interrupted) throw Error(ErrorKind::interrupted, interruption_text(end));
    std::optional<Results> results;
    world::agree([&] { results.emplace(settings.out.value()); });
    return results.value();
  });
}

}  // namespace fp64sim
