// What a job script must know of a run before it starts.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "library/request.hpp"

namespace fp64sim {

// The config's keys under `run`, with the request's options applied.
struct SettingsReport {
  std::filesystem::path out;
  std::filesystem::path summary_file;  // where the run says how it ended
  std::string backend;
  std::optional<int> listed_devices;  // how many
  std::optional<int> ranks;
  std::optional<int> threads;
  std::optional<std::array<std::int64_t, 3>> decomposition;
  std::optional<double> walltime_seconds;

  // Of the host's memory, on each rank:
  double field_bytes = 0;       // without the fields, if they are on GPUs
  double background_bytes = 0;  // to write files in the background, which a run can do without
};

// Collective. Reads the whole config, so it refuses one that has a mistake.
// `count_ranks` gets the report without its memory, and says how many ranks to work that out for.
SettingsReport report_settings(const RunRequest& request, bool on_gpus,
                               const std::function<int(const SettingsReport&)>& count_ranks);

}  // namespace fp64sim
