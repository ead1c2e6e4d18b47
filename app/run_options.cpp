#include "app/run_options.hpp"

#include <fmt/core.h>

#include <bit>
#include <charconv>

#include "app/agreement.hpp"
#include "app/gpu_choice.hpp"
#include "engine/core/log.hpp"
#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "io/config/config.hpp"

namespace fp64sim {
namespace {

[[noreturn]] void refuse(std::string_view flag, std::string_view given, std::string_view wanted) {
  throw ConfigError(fmt::format("{} takes {}, not '{}'", flag, wanted, given));
}

std::optional<int> positive(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 1) return std::nullopt;
  return value;
}

// Each rank has judged its own share of the coefficients. Positive doubles are in the order of their bits.
void take_worst(Instability& instability) {
  const auto own = std::bit_cast<std::int64_t>(instability.stable_dt);
  const std::int64_t least = world::all_reduce(own, world::Combine::min);
  const std::int64_t rank =
      world::all_reduce(own == least ? world::rank() : world::size(), world::Combine::min);
  instability.stable_dt = std::bit_cast<double>(least);
  world::broadcast(instability.warning, static_cast<int>(rank));
}

}  // namespace

// Threads and GPUs are each rank's own affair.
std::vector<Fact> options_to_agree_on(const RunOptions& options, const RunSettings& run) {
  return {{"--out", run.out.value().lexically_normal(), {}},
          {"--backend", run.backend, {}},
          {"--decomposition", run.decomposition ? shape_text(*run.decomposition) : "none", {}},
          {"--walltime", run.walltime_seconds ? fmt::format("{}s", *run.walltime_seconds) : "none", {}},
          {"--fresh", options.fresh ? "true" : "false", {}},
          {"--restart", options.restart.value_or("none"), {}}};
}

Index3 three_counts(std::string_view flag, const std::string& given) {
  Index3 split{};
  std::string_view rest = given;
  for (int axis = 0; axis < 3; ++axis) {
    const std::size_t end = axis < 2 ? rest.find(',') : rest.size();
    const auto blocks = positive(rest.substr(0, end));
    if (end == std::string_view::npos || !blocks) refuse(flag, given, "three counts, such as 2,2,1");
    split[axis] = *blocks;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return split;
}

void apply_options(const RunOptions& options, RunSettings& run) {
  if (options.out && options.out->empty()) refuse("--out", "", "a folder");
  if (options.out) run.out = *options.out;
  if (!run.out) run.out = "runs" / std::filesystem::path(options.config).stem();
  if (const auto& name = options.backend) {
    if (name != "auto" && name != "cuda" && name != "cpu" && name != "reference") {
      refuse("--backend", *name, "auto, cuda, cpu or reference");
    }
    run.backend = *name;
  }
  if (options.devices) {
    run.devices = options.devices;
    run.devices_where = {};
  }
  if (run.devices) check_gpu_names(*run.devices, run.devices_where);
  if (options.threads) {
    run.threads = positive(*options.threads);
    if (!run.threads || *run.threads > 4096) refuse("--threads", *options.threads, "a count from 1 to 4096");
  }
  if (options.decomposition) run.decomposition = three_counts("--decomposition", *options.decomposition);
  if (options.walltime) {
    run.walltime_seconds = parse_duration(*options.walltime);
    if (!run.walltime_seconds)
      refuse("--walltime", *options.walltime, "a duration: 90s, 30m, 2h or HH:MM:SS");
  }
  run.quiet = run.quiet || options.quiet;
}

Config configure(const RunOptions& options, const std::optional<SourceFile>& built_in) {
  Config config;
  world::agree([&] {
    const Share share{world::rank(), world::size()};
    config = built_in ? parse_config(*built_in, ".", options.overrides)
                      : load_config(options.config, options.overrides, share);
    apply_options(options, config.run);
  });
  if (world::size() > 1) {
    require_same_on_all_ranks(config.settings());
    require_same_on_all_ranks(config.facts.known());
    require_same_on_all_ranks(options_to_agree_on(options, config.run));
    take_worst(config.instability);
  }
  for (const std::string& warning : config.warnings) log::diagnostic(warning);
  if (!config.instability.warning.empty()) log::diagnostic(config.instability.warning);
  return config;
}

}  // namespace fp64sim
