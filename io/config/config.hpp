// A config file as resolved values.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/problem/problem.hpp"
#include "engine/problem/recording.hpp"
#include "io/config/facts.hpp"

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

struct Instability {
  std::string warning;          // empty if the step is stable, as far as can be told
  double stable_dt = INFINITY;  // 0 if no time step would be
};

struct Config {
  Problem problem;
  Recording recording;
  RunSettings run;
  std::string text;                   // as run: YAML with the overrides applied
  std::vector<std::string> warnings;  // whole diagnostics, ready to print
  Instability instability;
  Facts facts;
  std::function<std::vector<Fact>()> settings;  // every key but those under `run`, as it is written

  // Reads every input file through.
  Identity identity() const;
};

// Local to a rank. Each override is `a.b=VALUE`, as --set takes it. Of a file that holds the step's
// coefficients, `share` is read to judge its stability. Throws ConfigError.
Config load_config(const std::filesystem::path& path, const std::vector<std::string>& overrides = {},
                   Share share = {});

// The same for text that is already in memory; input paths are relative to `folder`.
Config parse_config(const SourceFile& source, const std::filesystem::path& folder = ".",
                    const std::vector<std::string>& overrides = {}, Share share = {});

}  // namespace fp64sim
