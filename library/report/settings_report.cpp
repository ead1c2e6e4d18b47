#include "library/report/settings_report.hpp"

#include "engine/exec/placement/placement.hpp"
#include "engine/exec/points/points.hpp"
#include "engine/parallel/world.hpp"
#include "io/folder/names.hpp"
#include "io/state/states.hpp"
#include "kernels/cpu/cpu_backend.hpp"
#include "library/configure.hpp"
#include "library/hardware/gpu_choice.hpp"

namespace fp64sim {

SettingsReport report_settings(const RunRequest& request, bool on_gpus,
                               const std::function<int(const SettingsReport&)>& count_ranks) {
  const Config config = configure(request);
  const RunSettings& run = config.run;
  SettingsReport report{.out = run.out.value(),
                        .summary_file = run.out.value() / names::kSummary,
                        .backend = run.backend,
                        .listed_devices = count_listed_gpus(run.devices, run.devices_where),
                        .ranks = run.ranks,
                        .threads = run.threads,
                        .decomposition = run.decomposition,
                        .walltime_seconds = run.walltime_seconds};
  world::agree([&] {
    const int ranks = count_ranks(report);
    const Plan plan = make_plan(config.problem, config.recording);
    const Placement placement =
        place(plan, *make_cpu_backend(run.threads.value_or(1)), ranks, run.decomposition);
    report.field_bytes = probe_bytes(config.problem, config.recording) + config.facts.held_bytes() +
                         (on_gpus ? 0 : placement.bytes);
    report.background_bytes = background_bytes(config.problem, config.recording, ranks);
  });
  return report;
}

}  // namespace fp64sim
