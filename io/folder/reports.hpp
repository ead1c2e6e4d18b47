// The run folder's two JSON files.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/loop/progress.hpp"

namespace fp64sim {

// The checkpoint that --restart started a run from.
struct Origin {
  std::string file;
  Index step = 0;
  double time = 0;
  std::string checksums;
};

// What a folder knows of its run.
struct Manifest {
  std::string release;
  std::string backend;
  std::vector<std::pair<std::string, std::string>> problem;
  std::optional<Origin> origin;
  std::string digest;           // of the two above
  std::string old_config;       // see earlier_releases.hpp
  std::set<std::string> files;  // the names and series that are the run's own
  // These have a record at `closing_step` only because the run ended there.
  std::set<std::string> closing;
  Index closing_step = 0;
};

std::optional<Manifest> read_manifest(const std::filesystem::path& path);
void write_manifest(const std::filesystem::path& path, const Manifest& manifest);

// Where this process runs.
struct Machine {
  std::string backend;
  std::string device;
  Index3 decomposition{};
  int threads = 1;
};

struct Summary {
  const Progress& progress;
  std::vector<std::pair<std::string, double>> monitors;
  const Machine& machine;
};

void write_summary(const std::filesystem::path& path, const Summary& summary);
bool summary_says(const std::filesystem::path& path, Status status, Index step);

}  // namespace fp64sim
