// `fp64sim devices`: this node's GPUs, under each of their names.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "app/commands.hpp"
#include "engine/core/units.hpp"
#include "engine/core/wording.hpp"
#include "engine/parallel/communicator.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "library/hardware/gpu_choice.hpp"

namespace fp64sim {
namespace {

using cuda::Gpu;
using cuda::Survey;
using Json = nlohmann::ordered_json;

bool is_hidden(const Survey& survey, const Gpu& gpu) { return survey.driver_works && !gpu.ordinal; }

// For a card that NVML does not tell of. Opening it takes some of its memory, as a run would.
std::optional<Index> ask_for_free_bytes(int ordinal) {
  try {
    return make_cuda_backend(ordinal)->free_bytes();
  } catch (const MachineError&) {
    return std::nullopt;
  }
}

std::vector<std::string> notes_on(const Survey& survey) {
  std::vector<std::string> notes;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  if (visible != nullptr && survey.visible > 0) {
    const Index hidden = std::ssize(survey.gpus) - survey.visible;
    notes.push_back(
        fmt::format("CUDA_VISIBLE_DEVICES={} {}numbers the GPUs that it lists from 0, in its order",
                    in_quotes(visible), hidden > 0 ? "hides " + counted(hidden, "GPU") + ", and " : ""));
  }
  const bool differ = std::ranges::any_of(survey.gpus, [](const Gpu& gpu) {
    return gpu.ordinal && gpu.smi_index && gpu.ordinal != gpu.smi_index;
  });
  if (order != nullptr && std::string_view(order) == "PCI_BUS_ID") {
    if (survey.visible > 0)
      notes.emplace_back("CUDA_DEVICE_ORDER=PCI_BUS_ID makes CUDA count as nvidia-smi does");
  } else if (differ) {
    notes.emplace_back(
        "CUDA counts from the fastest GPU, in CUDA_VISIBLE_DEVICES too, and nvidia-smi by PCI address; "
        "CUDA_DEVICE_ORDER=PCI_BUS_ID makes CUDA do the same");
  }
  return notes;
}

std::vector<std::string> warnings_on(const Survey& survey) {
  std::vector<std::string> warnings;
  if (survey.fault) {
    warnings.push_back(fmt::format("{}\n  {}", survey.fault->cause(), survey.fault->hint()));
  }
  for (const Gpu& gpu : survey.gpus) {
    if (gpu.has_slow_fp64())
      warnings.push_back(fmt::format("{}: {}", gpu_label(gpu), slow_fp64_warning(gpu)));
  }
  return warnings;
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

std::optional<std::string> capability_text(const Gpu& gpu) {
  if (!gpu.capability) return std::nullopt;
  return fmt::format("{}.{}", *gpu.capability / 10, *gpu.capability % 10);
}

void print_gpus_json(const Survey& survey) {
  Json report{{"gpus", Json::array()}, {"notes", notes_on(survey)}, {"warnings", warnings_on(survey)}};
  for (const Gpu& gpu : survey.gpus) {
    report["gpus"].push_back({{"ordinal", or_null(gpu.ordinal)},
                              {"smi_index", or_null(gpu.smi_index)},
                              {"hidden", is_hidden(survey, gpu)},
                              {"name", gpu.name},
                              {"uuid", gpu.uuid},
                              {"pci_address", gpu.pci_address},
                              {"compute_capability", or_null(capability_text(gpu))},
                              {"free_bytes", or_null(gpu.free_bytes)},
                              {"fp32_per_fp64", or_null(gpu.fp32_per_fp64)}});
  }
  fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_gpus_table(const Survey& survey) {
  using Row = std::array<std::string, 8>;
  const auto number = [](const std::optional<int>& value, const char* before = "") {
    return value ? fmt::format("{}{}", before, *value) : "-";
  };
  std::vector<Row> rows{
      {"ordinal", "nvidia-smi", "name", "capability", "FP64", "free", "PCI address", "UUID"}};
  for (const Gpu& gpu : survey.gpus) {
    rows.push_back({is_hidden(survey, gpu) ? "hidden" : number(gpu.ordinal), number(gpu.smi_index, "smi:"),
                    gpu.name, capability_text(gpu).value_or("-"), number(gpu.fp32_per_fp64, "1/"),
                    gpu.free_bytes ? format_si(static_cast<double>(*gpu.free_bytes), "B") : "-",
                    gpu.pci_address, gpu.uuid});
  }
  if (survey.gpus.empty()) rows.clear();
  for (const Row& row : rows) {
    for (std::size_t column = 0; column + 1 < row.size(); ++column) {
      std::size_t width = 0;
      for (const Row& each : rows) width = std::max(width, each[column].size());
      fmt::print("{:{}}  ", row[column], width);
    }
    fmt::print("{}\n", row.back());
  }
  for (const std::string& note : notes_on(survey)) fmt::print("note: {}\n", note);
  for (const std::string& warning : warnings_on(survey)) fmt::print("warning: {}\n", warning);
}

}  // namespace

ExitCode devices_command(const ReportOptions& options) {
  world::on_root([&] {
    Survey survey = cuda::survey_gpus();
    for (Gpu& gpu : survey.gpus) {
      if (gpu.ordinal && !gpu.free_bytes) gpu.free_bytes = ask_for_free_bytes(*gpu.ordinal);
    }
    (options.json ? print_gpus_json : print_gpus_table)(survey);
  });
  return ExitCode::success;
}

}  // namespace fp64sim
