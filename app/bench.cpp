// `fp64sim bench`: the speed of some workloads, beside this machine's limits.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "app/bench_against.hpp"
#include "app/commands.hpp"
#include "app/json.hpp"
#include "library/program.hpp"
#include "library/report/bench_report.hpp"
#include "library/wording.hpp"

namespace fp64sim {
namespace {

Json workload_json(const BenchReport::Workload& workload) {
  Json candidates = Json::array();
  for (const BenchReport::Candidate& each : workload.candidates) {
    candidates.push_back({{"kernel", each.kernel},
                          {"steps", each.steps},
                          {"bytes_per_cell", each.bytes_per_cell},
                          {"estimated_seconds", each.estimated_seconds},
                          {"measured_seconds", or_null(each.measured_seconds)},
                          {"right_bits", each.has_right_bits},
                          {"chosen", each.is_chosen}});
  }
  return {{"name", workload.name},
          {"shape", workload.shape},
          {"steps", workload.steps},
          {"decomposition", workload.decomposition},
          {"steps_per_sweep", workload.steps_per_sweep},
          {"bytes_per_point", workload.bytes_per_point},
          {"flops_per_point", workload.flops_per_point},
          {"points_per_second", workload.points_per_second},
          {"points_per_second_by_run", workload.points_per_second_by_run},
          {"ratio_to_ceiling", or_null(workload.ratio_to_ceiling)},
          {"ratio_to_fma_peak", or_null(workload.ratio_to_fma_peak)},
          {"candidates", candidates}};
}

void print_bench_json(const BenchReport& report) {
  const MachineLimits& limits = report.limits;
  Json uploads = Json::object();
  for (const auto& [channels, rate] : limits.upload_bytes) uploads[std::to_string(channels)] = rate;
  Json workloads = Json::array();
  for (const BenchReport::Workload& workload : report.workloads) workloads.push_back(workload_json(workload));
  print_json({{"backend", report.backend},
              {"device", report.device},
              {"ranks", report.ranks},
              {"threads", report.threads},
              {"limits",
               {{"copy_bytes_per_second", limits.copy_bytes},
                {"read_bytes_per_second", or_null(limits.read_bytes)},
                {"flops_per_second", limits.flops},
                {"upload_bytes_per_second_by_channels", uploads}}},
              {"workloads", workloads}});
}

void print_machine(const BenchReport& report) {
  using wording::quantity;
  const MachineLimits& limits = report.limits;
  fmt::print("{} backend ({}), {}\n", report.backend, report.device, wording::count(report.ranks, "rank"));
  fmt::print("  copy      {}, read plus written\n", quantity(limits.copy_bytes, "B/s"));
  if (limits.read_bytes) fmt::print("  read      {}\n", quantity(*limits.read_bytes, "B/s"));
  for (const auto& [channels, rate] : limits.upload_bytes)
    fmt::print("  upload    {} with {} channels\n", quantity(rate, "B/s"), channels);
  fmt::print("  FMA peak  {}\n\n", quantity(limits.flops, "FLOP/s"));
}

void print_candidates(const BenchReport::Workload& workload) {
  for (const BenchReport::Candidate& each : workload.candidates) {
    if (!each.measured_seconds) continue;
    fmt::print("  {:26} measured {:9.4f} ms, estimated {:9.4f} ms{}\n", each.kernel,
               1e3 * *each.measured_seconds, 1e3 * each.estimated_seconds,
               each.is_chosen ? ", chosen" : (each.has_right_bits ? "" : ", WRONG BITS"));
  }
}

void print_bench_table(const BenchReport& report, const BenchOptions& options) {
  std::size_t name_width = 8;
  for (const BenchReport::Workload& each : report.workloads)
    name_width = std::max(name_width, each.name.size());
  const auto print_row = [&](const std::array<std::string, 8>& cells) {
    fmt::print("{:{}}  {:17}", cells[0], name_width, cells[1]);
    for (const std::string& cell : std::span(cells).subspan(2)) fmt::print(" {:>10}", cell);
    fmt::print("\n");
  };
  print_machine(report);
  print_row({"workload", "grid", "steps", "Mpoints/s", "B/point", "ceiling", "FLOP/point", "FMA peak"});
  for (const BenchReport::Workload& each : report.workloads) {
    print_row({each.name, wording::shape(each.shape), std::to_string(each.steps),
               fmt::format("{:.1f}", each.points_per_second / 1e6), std::to_string(each.bytes_per_point),
               each.ratio_to_ceiling ? fmt::format("{:.2f}x", *each.ratio_to_ceiling) : "-",
               std::to_string(each.flops_per_point),
               each.ratio_to_fma_peak ? fmt::format("{:.0f}%", 100 * *each.ratio_to_fma_peak) : "-"});
    if (options.candidates) print_candidates(each);
  }
  fmt::print(
      "\nEach rate is the median of {}. The ceiling is the copy bandwidth over the bytes per point:\n"
      "the most that one step per sweep through memory could reach.\n",
      wording::count(options.runs, "run"));
}

}  // namespace

ExitCode bench_command(const BenchOptions& options) {
  const RunRequest run = run_request(options.run);
  const BenchRequest request{options.workloads.empty() ? standard_workloads() : options.workloads,
                             run.changes, run.options, options.runs};
  if (options.against) {
    check_workloads(request);
    return bench_against(request.workloads, options);
  }
  const BenchReport report = bench(request, options.candidates);
  ranks::on_root([&] { options.json ? print_bench_json(report) : print_bench_table(report, options); });
  return ExitCode::success;
}

}  // namespace fp64sim
