// The options that `run`, `check` and `sbatch` share.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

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
  std::optional<std::string> threads;
  std::optional<std::string> decomposition;
  std::optional<std::string> walltime;
  bool quiet = false;
};

// Collective. The config with the options applied, and `run.out` set. Its warnings have been printed.
Config configure(const RunOptions& options);

}  // namespace fp64sim
