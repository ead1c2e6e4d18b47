#include "app/bench_against.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "app/json.hpp"
#include "library/report/gain_report.hpp"

namespace fp64sim {
namespace {

std::vector<std::string> flags_to_pass_on(const RunOptions& options) {
  std::vector<std::string> flags;
  for (const std::string& each : options.overrides) flags.insert(flags.end(), {"--set", each});
  for (const auto& [flag, value] : {std::pair{"--backend", options.backend},
                                    {"--devices", options.devices},
                                    {"--ranks", options.ranks},
                                    {"--threads", options.threads}}) {
    if (value) flags.insert(flags.end(), {flag, *value});
  }
  return flags;
}

}  // namespace

ExitCode bench_against(const std::vector<std::string>& workloads, const BenchOptions& options) {
  const std::string other = find_other_build(options.against.value());
  constexpr std::string_view kRow = "{:>12} {:>12} {:>6}  {:>12}  {}\n";
  if (!options.json) fmt::print(kRow, "Mpoints/s", "the other's", "gain", "its range", "workload");
  Json results = Json::array();
  for (const std::string& workload : workloads) {
    const GainReport result = measure_gain(other, workload, flags_to_pass_on(options.run), options.runs);
    results.push_back({{"name", workload},
                       {"points_per_second", result.points_per_second},
                       {"other_points_per_second", result.other_points_per_second},
                       {"gain", result.gain},
                       {"gain_by_run", result.gain_by_run}});
    if (options.json) continue;
    const auto millions = [](double rate) { return fmt::format("{:.1f}", rate / 1e6); };
    const auto [least, most] = std::ranges::minmax(result.gain_by_run);
    fmt::print(kRow, millions(result.points_per_second), millions(result.other_points_per_second),
               fmt::format("{:.2f}", result.gain), fmt::format("{:.2f} to {:.2f}", least, most), workload);
    std::fflush(stdout);
  }
  if (options.json) print_json({{"against", other}, {"workloads", results}});
  return ExitCode::success;
}

}  // namespace fp64sim
