#include "library/report/doctor_report.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string_view>

#include "engine/core/environment.hpp"
#include "engine/parallel/world.hpp"
#include "library/report/doctor_checks.hpp"

namespace fp64sim {
namespace {

// Collective. The results travel as JSON.
std::vector<DoctorReport::Line> gather_results(const std::vector<CheckResult>& results) {
  using Json = nlohmann::ordered_json;
  Json own = Json::array();
  for (const auto& [check, verdict, text, hint] : results) own.push_back({check, verdict, text, hint});
  const std::vector<std::string> hosts = world::gather(host_name());
  const std::vector<std::string> texts =
      world::gather(own.dump(-1, ' ', false, Json::error_handler_t::replace));
  std::vector<DoctorReport::Line> lines;
  for (std::size_t rank = 0; rank < texts.size(); ++rank) {
    for (const Json& each : Json::parse(texts[rank])) {
      const CheckResult result{each[0], each[1], each[2], each[3]};
      auto line = std::ranges::find(lines, result, &DoctorReport::Line::result);
      if (line == lines.end()) line = lines.insert(line, {result, {}});
      line->hosts.insert(hosts[rank]);
    }
  }
  return lines;
}

}  // namespace

DoctorReport examine_installation() {
  static constexpr std::array<std::string_view, 9> kOrder{"driver", "nvrtc", "gpu",   "compiler", "cache",
                                                          "mpi",    "ring",  "cores", "hdf5"};
  const std::vector<CheckResult> results = run_installation_checks();
  const Index failures = std::ranges::count(results, Verdict::fail, &CheckResult::verdict);
  DoctorReport report{world::all_reduce(failures, world::Combine::sum) == 0, gather_results(results)};
  std::ranges::stable_sort(report.lines, {}, [](const DoctorReport::Line& line) {
    return std::ranges::find(kOrder, line.result.check);
  });
  return report;
}

}  // namespace fp64sim
