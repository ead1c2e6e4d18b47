// The options that `run`, `check` and `sbatch` share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "library/request.hpp"

namespace fp64sim {

// As typed.
struct RunOptions {
  std::string config;
  std::vector<std::string> overrides;
  bool fresh = false;
  std::optional<std::string> restart;
  std::optional<std::string> out;
  std::optional<std::string> backend;
  std::optional<std::string> devices;
  std::optional<std::string> ranks;
  std::optional<std::string> threads;
  std::optional<std::string> decomposition;
  std::optional<std::string> walltime;
  bool quiet = false;
  bool profile = false;
};

RunRequest run_request(const RunOptions& options);  // collective

using Counts = std::array<std::int64_t, 3>;

// These are local, and throw ConfigError.
Options hardware_options(const RunOptions& options);
Counts three_counts(std::string_view flag, const std::string& given, int least = 1);  // "Z,Y,X"

}  // namespace fp64sim
