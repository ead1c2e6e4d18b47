// What the stand-in driver and NVML both know of the cards. They are on buses 1, 2, 3 and so on.
#pragma once

#include <array>
#include <cstdlib>
#include <string>

namespace stand_in {

// The value of FP64SIM_STAND_IN_<name>.
inline long setting(const std::string& name, long otherwise) {
  const char* value = std::getenv(("FP64SIM_STAND_IN_" + name).c_str());
  return value == nullptr ? otherwise : std::stol(value);
}

// A dry run reports an H100 SXM and compiles for it, but runs no kernel and keeps no device memory.
inline bool is_dry_run() {
  static const bool is_dry = setting("DRY_RUN", 0) != 0;
  return is_dry;
}

inline const char* card_name() { return is_dry_run() ? "Stand-in GPU (dry run of an H100)" : "Stand-in GPU"; }

inline int card_count() { return static_cast<int>(setting("GPUS", 4)); }
inline std::size_t memory_bytes() { return setting("MEMORY_MB", is_dry_run() ? 81000 : 8192) << 20; }

// GPU-5a01c0de-0001-0203-0405-060708090aff is on bus 1.
inline std::array<unsigned char, 16> uuid_of(int bus) {
  return {0x5a, static_cast<unsigned char>(bus), 0xc0, 0xde, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0xff};
}

}  // namespace stand_in
