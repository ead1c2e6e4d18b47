// The options that `run`, `check` and `sbatch` share.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/core/error.hpp"
#include "fp64sim/run.hpp"

namespace fp64sim {

struct Config;

// As typed.
struct RunOptions {
  std::string config;
  std::vector<std::string> overrides;
  bool fresh = false;
  std::optional<std::string> restart;
  std::optional<std::string> out;
  std::optional<std::string> backend;
  std::optional<std::string> devices;
  std::optional<std::string> threads;
  std::optional<std::string> decomposition;
  std::optional<std::string> walltime;
  bool quiet = false;
};

// Collective. The config with the options applied, and `run.out` set. Its warnings have been printed.
// A `built_in` config takes the place of the file. Refuses ranks that have read different ones.
Config configure(const RunOptions& options, const std::optional<SourceFile>& built_in = {});

// These are local, and throw ConfigError.
Options hardware_options(const RunOptions& options);
FolderOptions folder_options(const RunOptions& options);
Index3 three_counts(std::string_view flag, const std::string& given, Index least = 1);  // "Z,Y,X"

}  // namespace fp64sim
