// NVML comes with the driver, but its header is not in every Toolkit, so the few calls are declared here.
#include <dlfcn.h>

#include <array>

#include "kernels/cuda/driver/gpus.hpp"

namespace fp64sim::cuda {
namespace {

using Text = std::array<char, 96>;
constexpr unsigned kTextBytes = sizeof(Text);

struct PciInfo {
  std::array<char, 16> short_address;
  std::array<unsigned, 5> numbers;
  std::array<char, 32> address;
};

struct MemoryInfo {
  unsigned long long total, free, used;
};

// Whether the call is there and succeeded. The arguments must have the very types that it takes.
template <class... Arguments>
bool call(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

bool starts() {
  static const bool started = call("nvmlInit_v2");
  return started;
}

}  // namespace

std::optional<std::vector<Gpu>> installed_gpus() {
  unsigned count = 0;
  if (!starts() || !call("nvmlDeviceGetCount_v2", &count)) return std::nullopt;
  std::vector<Gpu> gpus;
  for (unsigned index = 0; index < count; ++index) {
    void* card = nullptr;
    PciInfo pci{};
    Text name{};
    Text uuid{};
    if (!call("nvmlDeviceGetHandleByIndex_v2", index, &card) ||
        !call("nvmlDeviceGetPciInfo_v3", card, &pci) ||
        !call("nvmlDeviceGetName", card, name.data(), kTextBytes) ||
        !call("nvmlDeviceGetUUID", card, uuid.data(), kTextBytes)) {
      continue;  // another job's
    }
    gpus.push_back({.name = name.data(),
                    .uuid = uuid.data(),
                    .pci_address = canonical_pci_address(pci.address.data()).value_or(pci.address.data()),
                    .smi_index = static_cast<int>(index)});
    if (MemoryInfo memory{}; call("nvmlDeviceGetMemoryInfo", card, &memory))
      gpus.back().free_bytes = static_cast<Index>(memory.free);
  }
  return gpus;
}

std::optional<std::string> driver_release() {
  Text release{};
  if (!starts() || !call("nvmlSystemGetDriverVersion", release.data(), kTextBytes)) return std::nullopt;
  return release.data();
}

}  // namespace fp64sim::cuda
