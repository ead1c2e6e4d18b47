// From a config, the changes to it and the options, to a Config that all ranks agree on.
#pragma once

#include "io/config/config.hpp"
#include "library/request.hpp"

namespace fp64sim {

// Local, and throws ConfigError. The options win over the keys under `run`.
void apply_options(const Options& options, RunSettings& run);

std::vector<Fact> settings_to_agree_on(const RunSettings& run);

enum class ArrayUse { borrow, copy };

// Collective. `run.out` is set, and the warnings have been logged. Refuses ranks that have read different
// configs, and a dt that is certain to be unstable.
Config configure(const Yaml& yaml, const Changes& changes, const Options& options,
                 const FolderOptions& folder = {}, ArrayUse use = ArrayUse::borrow);
inline Config configure(const RunRequest& request) {
  return configure(request.yaml, request.changes, request.options, request.folder);
}

// Collective. The earlier config with more changes, whose arrays are copied. It logs only new warnings.
Config reconfigure(const Config& earlier, const Changes& changes, const Options& options,
                   const std::optional<GradientRequest>& request = {});

}  // namespace fp64sim
