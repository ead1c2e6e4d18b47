// This node's GPUs, under each of their names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fp64sim {

struct DevicesReport {
  struct Gpu {
    std::optional<int> ordinal;
    std::optional<int> smi_index;
    bool is_hidden;  // from CUDA, which then knows nothing of it
    std::string name;
    std::string uuid;
    std::string pci_address;
    std::optional<std::string> compute_capability;  // "9.0"
    std::optional<std::int64_t> free_bytes;
    std::optional<int> fp32_per_fp64;  // the ratio of their rates
  };

  std::vector<Gpu> gpus;  // the visible ones by ordinal, then the others
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

DevicesReport report_devices();  // local

}  // namespace fp64sim
