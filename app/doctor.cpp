// `fp64sim doctor`: whether this installation works, and what to fix.
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "app/commands.hpp"
#include "app/doctor_checks.hpp"
#include "engine/core/environment.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "library/hardware/gpu_choice.hpp"

namespace fp64sim {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kVerdicts{"pass", "warn", "fail"};
constexpr std::array<std::string_view, 9> kOrder{"driver", "nvrtc", "gpu",   "compiler", "cache",
                                                 "mpi",    "ring",  "cores", "hdf5"};

std::string as_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

struct Line {
  Json result;
  std::set<std::string> hosts;
};

// Collective. On the root, each result once, with the nodes that it was made on.
std::vector<Line> gather_lines(const std::vector<CheckResult>& results) {
  Json own = Json::array();
  for (const auto& [check, verdict, text, hint] : results) {
    own.push_back({{"check", check},
                   {"status", kVerdicts.at(static_cast<int>(verdict))},
                   {"text", text},
                   {"mend", hint}});
  }
  const std::vector<std::string> hosts = world::gather(host_name());
  std::vector<Line> lines;
  for (std::size_t rank = 0; const std::string& text : world::gather(as_text(own))) {
    for (const Json& result : Json::parse(text)) {
      auto line = std::ranges::find(lines, result, &Line::result);
      if (line == lines.end()) line = lines.insert(line, {result, {}});
      line->hosts.insert(hosts[rank]);
    }
    ++rank;
  }
  std::ranges::stable_sort(lines, {}, [](const Line& line) {
    return std::ranges::find(kOrder, line.result["check"].get<std::string>());
  });
  return lines;
}

void print_results_json(const std::vector<Line>& lines, bool works) {
  Json report{{"works", works}, {"checks", Json::array()}};
  for (const auto& [result, hosts] : lines) report["checks"].emplace_back(result)["hosts"] = hosts;
  fmt::print("{}\n", as_text(report, 2));
}

void print_results_table(const std::vector<Line>& lines, bool works) {
  std::set<std::string> all_hosts;
  for (const Line& line : lines) all_hosts.insert(line.hosts.begin(), line.hosts.end());
  for (const auto& [result, hosts] : lines) {
    const std::vector<std::string_view> names(hosts.begin(), hosts.end());
    fmt::print("{}  {:10}{}{}\n", result.value("status", ""), result.value("check", ""),
               hosts == all_hosts ? "" : listed(names) + ": ", result.value("text", ""));
    if (result["mend"] != "") fmt::print("{:18}{}\n", "", result.value("mend", ""));
  }
  fmt::print("\n{}\n",
             works ? "fp64sim can run here." : "fp64sim cannot run here as it should: fix what failed.");
}

}  // namespace

ExitCode doctor_command(const ReportOptions& options) {
  const std::vector<CheckResult> results = examine_installation();
  const Index failures = std::ranges::count(results, Verdict::fail, &CheckResult::verdict);
  const bool works = world::all_reduce(failures, world::Combine::sum) == 0;
  const std::vector<Line> lines = gather_lines(results);
  world::on_root([&] { (options.json ? print_results_json : print_results_table)(lines, works); });
  return works ? ExitCode::success : ExitCode::machine_failed;
}

}  // namespace fp64sim
