// A config file as resolved values.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/problem/identity.hpp"
#include "engine/problem/problem.hpp"
#include "engine/problem/recording.hpp"

namespace fp64sim {

// The keys under `run:`.
struct RunSettings {
  std::optional<std::filesystem::path> out;
  std::string backend = "auto";
  std::optional<std::string> devices;  // with commas between them
  Position devices_where;
  std::optional<int> threads;
  std::optional<Index3> decomposition;
  std::optional<double> walltime_seconds;
  bool quiet = false;
};

struct Config {
  Problem problem;
  Recording recording;
  RunSettings run;
  std::string text;                   // as run: YAML with the overrides applied
  std::vector<std::string> warnings;  // whole diagnostics, ready to print
  std::string instability;            // the warning that the step is unstable, if there is one
  // Reads every input file through, so one rank calls it, once.
  std::function<Identity()> identity;
};

// Local to a rank. Each override is `a.b=VALUE`, as --set takes it. Throws ConfigError.
Config load_config(const std::filesystem::path& path, const std::vector<std::string>& overrides = {});

// The same for text that is already in memory; input paths are relative to `folder`.
Config parse_config(const SourceFile& source, const std::filesystem::path& folder = ".",
                    const std::vector<std::string>& overrides = {});

}  // namespace fp64sim
