// A config file as resolved values.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/ir/problem.hpp"
#include "engine/ir/recording.hpp"
#include "io/config/facts.hpp"
#include "io/config/gradient.hpp"
#include "io/config/yaml.hpp"

namespace fp64sim {

inline constexpr int kMostThreads = 4096;
inline constexpr int kMostRanks = 1 << 20;
inline constexpr int kMostRanksInProcess = 256;

// The keys under `run:`.
struct RunSettings {
  std::optional<std::filesystem::path> out;
  std::string backend = "auto";        // as written: see `check_backend_name`
  std::optional<std::string> devices;  // with commas between them
  Position devices_where;
  std::optional<int> ranks;
  Position ranks_where;
  std::optional<int> threads;
  std::optional<Index3> decomposition;
  std::optional<double> walltime_seconds;
  bool quiet = false;

  bool leaves_gpu_if_small = false;  // no key: it follows from who calls
};

struct Config {
  Problem problem;  // after the passes
  Recording recording;
  RunSettings run;
  std::string text;                   // as run: YAML with the overrides applied
  std::vector<std::string> warnings;  // whole diagnostics, ready to print
  Facts facts;
  std::map<std::string, std::vector<double>> params;  // their values, by channel
  yaml::NodePtr tree;                                 // with the overrides applied
  std::filesystem::path folder;                       // that input paths are relative to
  GradientRequest request;
  GradientSection gradient;  // if the problem has one

  std::vector<Fact> settings() const;  // every key but those under `run`, as it is written
  // Reads every input file through.
  Identity identity() const;
};

// Arrays in memory that take the place of input files.
struct GivenArrays {
  yaml::NamedArrays files;  // by the name that the config or an override gives as `file`
  yaml::NamedArrays inits;  // by field; these come after the overrides
  std::map<std::string, std::string> init_files{};  // likewise, each a `{file: ...}` as YAML
  std::optional<GradientRequest> gradient{};        // without one, an earlier config's holds
};

// All of these are local to a rank, and throw ConfigError.

SourceFile read_config_file(const std::filesystem::path& path);

// The reader does not know which backends there are, so its caller checks `run.backend` with this.
void check_backend_name(const Config& config, const std::vector<std::string_view>& choices);

// Input paths are relative to `folder`. Each override is `a.b=VALUE`, as --set takes it.
Config parse_config(const SourceFile& source, const std::filesystem::path& folder = ".",
                    const std::vector<std::string>& overrides = {}, const GivenArrays& arrays = {});

// Reads a config again, with more overrides. To be quick, it leaves out `text`, which `text_as_run` gives.
Config changed_config(const Config& earlier, const std::vector<std::string>& overrides,
                      const GivenArrays& arrays);
std::string text_as_run(const Config& config);

Config read_as_written(const SourceFile& source);  // with no pass run
std::string dump_passes(const Config& lowered);    // the problem as written, and after each pass

}  // namespace fp64sim
