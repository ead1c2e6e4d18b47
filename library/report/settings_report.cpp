#include "library/report/settings_report.hpp"

#include "io/folder/names.hpp"
#include "library/configure.hpp"

namespace fp64sim {

SettingsReport report_settings(const RunRequest& request) {
  const RunSettings run = configure(request).run;
  return {.out = run.out.value(),
          .summary_file = run.out.value() / names::kSummary,
          .backend = run.backend,
          .ranks = run.ranks,
          .threads = run.threads,
          .decomposition = run.decomposition,
          .walltime_seconds = run.walltime_seconds};
}

}  // namespace fp64sim
