#include "library/report/devices_report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "engine/core/wording.hpp"
#include "kernels/cuda/cuda_backend.hpp"
#include "library/hardware/gpu_choice.hpp"

namespace fp64sim {
namespace {

// For a card that NVML does not tell of. Opening it takes some of its memory, as a run would.
std::optional<Index> ask_for_free_bytes(int ordinal) {
  try {
    return make_cuda_backend(ordinal)->free_bytes();
  } catch (const MachineError&) {
    return std::nullopt;
  }
}

std::vector<std::string> notes_on_gpus(const cuda::Survey& survey) {
  std::vector<std::string> notes;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const char* order = std::getenv("CUDA_DEVICE_ORDER");
  if (visible != nullptr && survey.visible > 0) {
    const Index hidden = std::ssize(survey.gpus) - survey.visible;
    notes.push_back(
        fmt::format("CUDA_VISIBLE_DEVICES={} {}numbers the GPUs that it lists from 0, in its order",
                    in_quotes(visible), hidden > 0 ? "hides " + counted(hidden, "GPU") + ", and " : ""));
  }
  const bool differ = std::ranges::any_of(survey.gpus, [](const cuda::Gpu& gpu) {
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

std::vector<std::string> warnings_on_gpus(const cuda::Survey& survey) {
  std::vector<std::string> warnings;
  if (survey.fault) {
    warnings.push_back(fmt::format("{}\n  {}", survey.fault->cause(), survey.fault->hint()));
  }
  for (const cuda::Gpu& gpu : survey.gpus) {
    if (gpu.has_slow_fp64())
      warnings.push_back(fmt::format("{}: {}", gpu_label(gpu), slow_fp64_warning(gpu)));
  }
  return warnings;
}

std::optional<std::string> capability_text(const cuda::Gpu& gpu) {
  if (!gpu.capability) return std::nullopt;
  return fmt::format("{}.{}", *gpu.capability / 10, *gpu.capability % 10);
}

}  // namespace

DevicesReport report_devices() {
  const cuda::Survey survey = cuda::survey_gpus();
  DevicesReport report{{}, notes_on_gpus(survey), warnings_on_gpus(survey)};
  for (const cuda::Gpu& gpu : survey.gpus) {
    report.gpus.push_back(
        {.ordinal = gpu.ordinal,
         .smi_index = gpu.smi_index,
         .is_hidden = survey.driver_works && !gpu.ordinal,
         .name = gpu.name,
         .uuid = gpu.uuid,
         .pci_address = gpu.pci_address,
         .compute_capability = capability_text(gpu),
         .free_bytes = gpu.ordinal && !gpu.free_bytes ? ask_for_free_bytes(*gpu.ordinal) : gpu.free_bytes,
         .fp32_per_fp64 = gpu.fp32_per_fp64});
  }
  return report;
}

}  // namespace fp64sim
