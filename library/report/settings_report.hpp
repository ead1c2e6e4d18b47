// What a job script must know of a run before it starts.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "library/request.hpp"

namespace fp64sim {

// The config's keys under `run`, with the request's options applied.
struct SettingsReport {
  std::filesystem::path out;
  std::filesystem::path summary_file;  // where the run says how it ended
  std::string backend;
  std::optional<int> ranks;
  std::optional<int> threads;
  std::optional<std::array<std::int64_t, 3>> decomposition;
  std::optional<double> walltime_seconds;
};

// Collective. Reads the whole config, so it refuses one that has a mistake.
SettingsReport report_settings(const RunRequest& request);

}  // namespace fp64sim
