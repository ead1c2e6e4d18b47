// This node's GPUs, as CUDA and nvidia-smi see them. A build without the Toolkit has all of this too.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/box.hpp"
#include "engine/core/error.hpp"

namespace fp64sim::cuda {

// CUDA knows nothing of a card that is hidden from it, and NVML may be missing.
struct Gpu {
  std::string name;
  std::string uuid;         // "GPU-" and lower-case digits
  std::string pci_address;  // as `canonical_pci_address` gives it
  std::optional<int> ordinal{};
  std::optional<int> capability{};     // 90 is 9.0
  std::optional<int> fp32_per_fp64{};  // the ratio of their rates
  std::optional<int> smi_index{};
  std::optional<Index> free_bytes{};

  bool has_slow_fp64() const { return fp32_per_fp64 >= 32; }
};

class LostToFork : public MachineError {
 public:
  LostToFork()
      : MachineError(
            "this process was forked from one that had started CUDA, which does not survive that",
            "start workers with multiprocessing.get_context(\"spawn\"), or fork before any use of a GPU") {}
};

struct Survey {
  std::vector<Gpu> gpus;  // the visible ones by ordinal, then the others
  int visible = 0;
  bool driver_works = false;  // so a card without an ordinal is hidden
  bool is_lost_to_fork = false;
  std::optional<Error> fault{};  // why none is visible
};

// Opens no card, and throws nothing.
Survey survey_gpus();

// Whether Linux sees a card, with a driver or without.
bool has_nvidia_hardware();

// "0000:3B:00.0" from any of that, "00000000:3b:00.0" and "3b:00".
std::optional<std::string> canonical_pci_address(std::string_view text);

// Through the driver and NVRTC. These throw MachineError, with a hint, if the library cannot be used.
std::vector<Gpu> visible_gpus();
std::string driver_version();
std::string nvrtc_version();
std::string nvrtc_path();

// Through NVML, which nvidia-smi is built on. Nothing if it cannot be used.
std::optional<std::vector<Gpu>> installed_gpus();
std::optional<std::string> driver_release();

}  // namespace fp64sim::cuda
