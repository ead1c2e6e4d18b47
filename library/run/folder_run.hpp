// A run that keeps its records in a folder, and continues from there.
#pragma once

#include "engine/loop/progress.hpp"
#include "fp64sim/run.hpp"
#include "io/config/config.hpp"
#include "library/hardware/rank_choice.hpp"
#include "library/run/run_log.hpp"
#include "library/run/timed_run.hpp"

namespace fp64sim {

// Collective. The status of the result is finished or `interrupted`; all other ends throw. `show` is called
// on all ranks, about once a second. The run is timed if there is `show_timings`.
Progress run_in_folder(Config config, Caller caller, const FolderOptions& options, RunLog& run_log,
                       const std::function<void(const Progress&)>& show,
                       const ShowTimings& show_timings = {});

std::string interruption_text(const Progress& progress);

}  // namespace fp64sim
