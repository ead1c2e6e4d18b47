#include "app/bench_against.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/parallel/communicator.hpp"
#include "engine/parallel/launcher.hpp"
#include "kernels/jit/files.hpp"
#include "kernels/jit/process.hpp"

namespace fp64sim {
namespace {

using Json = nlohmann::ordered_json;

// In points a second, by the program's own `bench`. These are options that every release takes.
double rate_of_one_run(const std::string& program, const std::string& workload, const RunOptions& options) {
  jit::Workspace scratch;
  jit::Workspace::Command command{"/bin/sh", "-c", R"(exec "$@" >"$0")", scratch / "report"};
  command.insert(command.end(), {program, "bench", "--json", "--runs=1"});
  for (const std::string& each : options.overrides) command.insert(command.end(), {"--set", each});
  for (const auto& [flag, value] : {std::pair{"--backend", options.backend},
                                    {"--devices", options.devices},
                                    {"--threads", options.threads}}) {
    if (value) command.insert(command.end(), {flag, *value});
  }
  command.insert(command.end(), {"--", workload});
  const bool succeeded = scratch.run({command}, scratch / "log", program);
  const Json report = Json::parse(jit::read_file(scratch / "report"), nullptr, false);
  const Json::json_pointer rate("/workloads/0/points_per_second");
  if (succeeded && report.contains(rate)) return report[rate];
  throw MachineError(
      fmt::format("{} did not time {}\n{}", program, workload, jit::read_file(scratch / "log")));
}

// Each program goes first in every other round.
Json compare(const std::array<std::string, 2>& programs, const std::string& workload,
             const BenchOptions& options) {
  std::array<std::vector<double>, 2> rates;
  std::vector<double> gains;
  for (int run = 0; run < options.runs; ++run) {
    for (const int which : {run % 2, 1 - run % 2})
      rates[which].push_back(rate_of_one_run(programs[which], workload, options.run));
    gains.push_back(rates[0].back() / rates[1].back());
  }
  return {{"name", workload},
          {"points_per_second", median(rates[0])},
          {"other_points_per_second", median(rates[1])},
          {"gain", median(gains)},
          {"gain_by_run", gains}};
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

ExitCode bench_against(const std::vector<std::string>& workloads, const BenchOptions& options) {
  const std::array<std::string, 2> programs{std::filesystem::read_symlink("/proc/self/exe"),
                                            jit::find_program(options.against.value())};
  world::agree([&] {
    if (launcher::offers_mpi())
      throw ConfigError("--against times single processes", "run it without mpirun or srun");
    if (programs[1].empty())
      throw ConfigError(fmt::format("--against: there is no program {}", *options.against));
  });
  constexpr std::string_view kRow = "{:>12} {:>12} {:>6}  {:>12}  {}\n";
  if (!options.json) fmt::print(kRow, "Mpoints/s", "the other's", "gain", "its range", "workload");
  Json results = Json::array();
  for (const std::string& workload : workloads) {
    const Json& result = results.emplace_back(compare(programs, workload, options));
    if (options.json) continue;
    const auto millions = [&](const char* key) {
      return fmt::format("{:.1f}", result[key].get<double>() / 1e6);
    };
    const auto [least, most] = std::ranges::minmax(result["gain_by_run"].get<std::vector<double>>());
    fmt::print(kRow, millions("points_per_second"), millions("other_points_per_second"),
               fmt::format("{:.2f}", result["gain"].get<double>()),
               fmt::format("{:.2f} to {:.2f}", least, most), workload);
    std::fflush(stdout);
  }
  const Json report{{"against", programs[1]}, {"workloads", results}};
  if (options.json) fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
  return ExitCode::success;
}

}  // namespace fp64sim
