// A stand-in for libnvidia-ml. It sees every card, in the order of the bus. A card's handle is its bus.
#include <cstdint>
#include <cstdio>

#include "tests/stand_in/cards.hpp"

namespace {

constexpr int kSuccess = 0, kInvalidArgument = 2, kDriverNotLoaded = 9;

struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};

struct Memory {
  unsigned long long total, free, used;
};

int give_text(char* text, unsigned length, const std::string& value) {
  return std::snprintf(text, length, "%s", value.c_str()) < static_cast<int>(length) ? kSuccess
                                                                                     : kInvalidArgument;
}

}  // namespace

extern "C" {

int nvmlInit_v2() { return stand_in::setting("NVML", 1) == 1 ? kSuccess : kDriverNotLoaded; }
int nvmlSystemGetDriverVersion(char* text, unsigned length) { return give_text(text, length, "0.1"); }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = stand_in::card_count();
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, std::uintptr_t* card) {
  *card = index + 1;
  return static_cast<int>(index) < stand_in::card_count() ? kSuccess : kInvalidArgument;
}

int nvmlDeviceGetName(std::uintptr_t, char* text, unsigned length) {
  return give_text(text, length, stand_in::card_name());
}

int nvmlDeviceGetUUID(std::uintptr_t card, char* text, unsigned length) {
  std::string uuid = "GPU-";
  for (const unsigned char byte : stand_in::uuid_of(static_cast<int>(card)))
    uuid += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
  for (const int place : {12, 17, 22, 27}) uuid.insert(place, 1, '-');
  return give_text(text, length, uuid);
}

int nvmlDeviceGetPciInfo_v3(std::uintptr_t card, PciInfo* pci) {
  *pci = {};
  pci->bus = card;
  std::snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", pci->bus);
  return kSuccess;
}

// A MiB is in use for each step along the bus, so that a test can tell the cards apart.
int nvmlDeviceGetMemoryInfo(std::uintptr_t card, Memory* memory) {
  *memory = {stand_in::memory_bytes(), stand_in::memory_bytes() - (card << 20), card << 20};
  return kSuccess;
}

}  // extern "C"
