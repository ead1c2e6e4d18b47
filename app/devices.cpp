// `fp64sim devices`: this node's GPUs, under each of their names.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "app/commands.hpp"
#include "app/json.hpp"
#include "library/program.hpp"
#include "library/report/devices_report.hpp"
#include "library/wording.hpp"

namespace fp64sim {
namespace {

void print_gpus_json(const DevicesReport& report) {
  Json json{{"gpus", Json::array()}, {"notes", report.notes}, {"warnings", report.warnings}};
  for (const DevicesReport::Gpu& gpu : report.gpus) {
    json["gpus"].push_back({{"ordinal", or_null(gpu.ordinal)},
                            {"smi_index", or_null(gpu.smi_index)},
                            {"hidden", gpu.is_hidden},
                            {"name", gpu.name},
                            {"uuid", gpu.uuid},
                            {"pci_address", gpu.pci_address},
                            {"compute_capability", or_null(gpu.compute_capability)},
                            {"free_bytes", or_null(gpu.free_bytes)},
                            {"fp32_per_fp64", or_null(gpu.fp32_per_fp64)}});
  }
  print_json(json);
}

void print_gpus_table(const DevicesReport& report) {
  using Row = std::array<std::string, 8>;
  const auto number = [](const std::optional<int>& value, const char* before = "") {
    return value ? fmt::format("{}{}", before, *value) : "-";
  };
  std::vector<Row> rows{
      {"ordinal", "nvidia-smi", "name", "capability", "FP64", "free", "PCI address", "UUID"}};
  for (const DevicesReport::Gpu& gpu : report.gpus) {
    rows.push_back({gpu.is_hidden ? "hidden" : number(gpu.ordinal), number(gpu.smi_index, "smi:"), gpu.name,
                    gpu.compute_capability.value_or("-"), number(gpu.fp32_per_fp64, "1/"),
                    gpu.free_bytes ? wording::quantity(static_cast<double>(*gpu.free_bytes), "B") : "-",
                    gpu.pci_address, gpu.uuid});
  }
  if (report.gpus.empty()) rows.clear();
  for (const Row& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      std::size_t width = 0;
      for (const Row& each : rows) width = std::max(width, each[column].size());
      fmt::print("{:{}}  ", row[column], width);
    }
    fmt::print("{}\n", row.back());
  }
  for (const std::string& note : report.notes) fmt::print("note: {}\n", note);
  for (const std::string& warning : report.warnings) fmt::print("warning: {}\n", warning);
}

}  // namespace

ExitCode devices_command(const ReportOptions& options) {
  ranks::on_root([&] { (options.json ? print_gpus_json : print_gpus_table)(report_devices()); });
  return ExitCode::success;
}

}  // namespace fp64sim
