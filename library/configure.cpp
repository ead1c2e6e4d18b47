#include "library/configure.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/analysis/stability/verdict.hpp"
#include "engine/core/log.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/world.hpp"
#include "library/agreement.hpp"
#include "library/arrays.hpp"
#include "library/hardware/backends.hpp"
#include "library/hardware/gpu_choice.hpp"

namespace fp64sim {
namespace {

template <class Given>
[[noreturn]] void refuse(std::string_view option, const Given& given, std::string_view wanted) {
  throw ConfigError(fmt::format("{} takes {}, not '{}'", option, wanted, given));
}

void apply_folder_options(const FolderOptions& folder, const Yaml& yaml, RunSettings& run) {
  if (folder.out && folder.out->empty()) refuse("--out", "", "a folder");
  if (folder.out) run.out = folder.out;
  if (!run.out) run.out = "runs" / yaml.path.stem();
  if (!folder.walltime_seconds) return;
  if (!(*folder.walltime_seconds > 0)) refuse("--walltime", *folder.walltime_seconds, "a time above 0");
  run.walltime_seconds = folder.walltime_seconds;
}

GivenArrays arrays_of(const Changes& changes, ArrayUse use) {
  const auto take = use == ArrayUse::copy ? copied_array : borrowed_array;
  GivenArrays given;
  for (const auto& [name, view] : changes.arrays) given.files.emplace(name, take(view));
  for (const auto& [name, view] : changes.fields) given.inits.emplace(name, take(view));
  given.init_files = changes.field_files;
  return given;
}

// A run goes where its arrays are, unless it is told where to go.
void follow_arrays_to_gpu(Config& config) {
  RunSettings& run = config.run;
  if (run.devices || run.ranks.value_or(world::size()) > 1) return;
  for (const Input& input : config.facts.inputs()) {
    if (const auto& values = input.array.notes().on_gpu; values && !run.devices)
      run.devices = std::to_string(values->ordinal);
  }
}

void require_stability(const Config& config) {
  world::on_root([&] { stability::require_stable_dt(config.problem, config.recording.monitors); });
}

void require_same_config(const Config& config, const FolderOptions& folder) {
  require_same_on_all_ranks(config.settings());
  require_same_on_all_ranks(config.facts.known());
  std::vector<Fact> options = settings_to_agree_on(config.run);
  options.push_back({"--fresh", folder.fresh ? "true" : "false", {}});
  options.push_back({"--restart", folder.restart.value_or("none"), {}});
  require_same_on_all_ranks(options);
}

}  // namespace

void apply_options(const Options& options, RunSettings& run) {
  constexpr Index kMostBlocks = INT32_MAX;
  if (const auto& name = options.backend) {
    if (backends_to_try(*name).empty()) refuse("--backend", *name, "auto, " + backend_names_text());
    run.backend = *name;
  }
  if (options.devices) {
    run.devices = options.devices;
    run.devices_where = {};
  }
  if (run.devices) check_gpu_names(*run.devices, run.devices_where);
  if (const auto& ranks = options.ranks) {
    if (*ranks < 1 || *ranks > kMostRanks) refuse("--ranks", *ranks, "a count of 1 or more");
    run.ranks = ranks;
    run.ranks_where = {};
  }
  if (const auto& threads = options.threads) {
    if (*threads < 1 || *threads > kMostThreads) refuse("--threads", *threads, "a count from 1 to 4096");
    run.threads = threads;
  }
  if (const auto& split = options.decomposition) {
    if (std::ranges::min(*split) < 1 || std::ranges::max(*split) > kMostBlocks)
      refuse("--decomposition", shape_text(*split), "three counts, such as 2,2,1");
    run.decomposition = split;
  }
}

// Threads and GPUs are each rank's own affair.
std::vector<Fact> settings_to_agree_on(const RunSettings& run) {
  return {{"--out", run.out.value_or("none").lexically_normal(), {}},
          {"--backend", run.backend, {}},
          {"--ranks", run.ranks ? std::to_string(*run.ranks) : "none", {}},
          {"--decomposition", run.decomposition ? shape_text(*run.decomposition) : "none", {}},
          {"--walltime", run.walltime_seconds ? fmt::format("{}s", *run.walltime_seconds) : "none", {}}};
}

Config configure(const Yaml& yaml, const Changes& changes, const Options& options,
                 const FolderOptions& folder, ArrayUse use) {
  Config config;
  world::agree([&] {
    const SourceFile source = yaml.text ? SourceFile{yaml.path, *yaml.text} : read_config_file(yaml.path);
    config = parse_config(source, yaml.path.parent_path(), changes.set, arrays_of(changes, use));
    check_backend_name(config, backend_choices());
    apply_folder_options(folder, yaml, config.run);
    apply_options(options, config.run);
    follow_arrays_to_gpu(config);
  });
  if (world::size() > 1) require_same_config(config, folder);
  for (const std::string& warning : config.warnings) log::diagnostic(warning);
  require_stability(config);
  return config;
}

Config reconfigure(const Config& earlier, const Changes& changes, const Options& options,
                   const std::optional<GradientRequest>& request) {
  Config config;
  world::agree([&] {
    GivenArrays given = arrays_of(changes, ArrayUse::copy);
    given.gradient = request;
    config = changed_config(earlier, changes.set, given);
    check_backend_name(config, backend_choices());
    apply_options(options, config.run);
    follow_arrays_to_gpu(config);
  });
  if (world::size() > 1) require_same_config(config, {});
  for (const std::string& warning : config.warnings) {
    if (std::ranges::count(earlier.warnings, warning) == 0) log::diagnostic(warning);
  }
  require_stability(config);
  return config;
}

}  // namespace fp64sim
