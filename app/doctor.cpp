// `fp64sim doctor`: whether this installation works, and what to fix.
#include <fmt/core.h>

#include <array>
#include <set>

#include "app/commands.hpp"
#include "app/json.hpp"
#include "library/program.hpp"
#include "library/report/doctor_report.hpp"

namespace fp64sim {
namespace {

const char* verdict_name(Verdict verdict) {
  constexpr std::array kNames{"pass", "warn", "fail"};
  return kNames.at(static_cast<int>(verdict));
}

void print_doctor_json(const DoctorReport& report) {
  Json checks = Json::array();
  for (const auto& [result, hosts] : report.lines) {
    checks.push_back({{"check", result.check},
                      {"status", verdict_name(result.verdict)},
                      {"text", result.text},
                      {"mend", result.hint},
                      {"hosts", hosts}});
  }
  print_json({{"works", report.works}, {"checks", checks}});
}

void print_doctor_table(const DoctorReport& report) {
  std::set<std::string> all_hosts;
  for (const DoctorReport::Line& line : report.lines) all_hosts.insert(line.hosts.begin(), line.hosts.end());
  for (const auto& [result, hosts] : report.lines) {
    std::string names;
    for (const std::string& host : hosts) names += (names.empty() ? "" : ", ") + host;
    fmt::print("{}  {:10}{}{}\n", verdict_name(result.verdict), result.check,
               hosts == all_hosts ? "" : names + ": ", result.text);
    if (!result.hint.empty()) fmt::print("{:18}{}\n", "", result.hint);
  }
  fmt::print("\n{}\n", report.works ? "fp64sim can run here."
                                    : "fp64sim cannot run here as it should: fix what failed.");
}

}  // namespace

ExitCode doctor_command(const ReportOptions& options) {
  const DoctorReport report = examine_installation();
  ranks::on_root([&] { (options.json ? print_doctor_json : print_doctor_table)(report); });
  return report.works ? ExitCode::success : ExitCode::machine_failed;
}

}  // namespace fp64sim
