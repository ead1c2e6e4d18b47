#include "kernels/cuda/driver/gpus.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "engine/core/wording.hpp"

namespace fp64sim::cuda {
namespace {

MachineError none_visible(const std::optional<std::vector<Gpu>>& installed) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr || (installed && installed->empty())) {
    return MachineError("the NVIDIA driver finds no GPU",
                        "ask the batch system for one (Slurm: --gpus-per-node), or use --backend cpu");
  }
  return MachineError(fmt::format("all GPUs are hidden by CUDA_VISIBLE_DEVICES={}{}", in_quotes(visible),
                                  installed ? fmt::format(" (nvidia-smi sees {})", installed->size()) : ""),
                      "unset it, or set it to the numbers of GPUs that this node has");
}

}  // namespace

std::optional<std::string> canonical_pci_address(std::string_view text) {
  if (text.ends_with(".0")) text.remove_suffix(2);
  std::vector<unsigned> parts;
  for (const char* next = text.begin();; ++next) {
    const auto [end, error] = std::from_chars(next, text.end(), parts.emplace_back(), 16);
    if (error != std::errc() || (end != text.end() && *end != ':')) return std::nullopt;
    next = end;
    if (next == text.end()) break;
  }
  if (parts.size() == 2) parts.insert(parts.begin(), 0);
  if (parts.size() != 3) return std::nullopt;
  return fmt::format("{:04X}:{:02X}:{:02X}.0", parts[0], parts[1], parts[2]);
}

bool has_nvidia_hardware() {
  std::error_code hidden;
  for (const auto& device : std::filesystem::directory_iterator("/sys/bus/pci/devices", hidden)) {
    std::string vendor;
    std::string kind;
    std::ifstream(device.path() / "vendor") >> vendor;
    if (vendor != "0x10de") continue;
    std::ifstream(device.path() / "class") >> kind;
    if (kind.starts_with("0x03")) return true;  // a display or 3D controller
  }
  return false;
}

Survey survey_gpus() {
  Survey survey;
  const std::optional<std::vector<Gpu>> installed = installed_gpus();
  try {
    survey.gpus = visible_gpus();
    survey.visible = static_cast<int>(survey.gpus.size());
    survey.driver_works = true;
    if (survey.gpus.empty()) survey.fault = none_visible(installed);
  } catch (const MachineError& error) {
    survey.fault = error;
    survey.is_lost_to_fork = dynamic_cast<const LostToFork*>(&error) != nullptr;
  }
  for (const Gpu& card : installed.value_or(std::vector<Gpu>())) {
    // By address, since a MIG slice has a UUID of its own.
    const auto seen = std::ranges::find(survey.gpus, card.pci_address, &Gpu::pci_address);
    if (seen == survey.gpus.end()) {
      survey.gpus.push_back(card);
      continue;
    }
    seen->smi_index = card.smi_index;
    if (seen->uuid == card.uuid) seen->free_bytes = card.free_bytes;
  }
  return survey;
}

}  // namespace fp64sim::cuda
