#include "engine/core/memory.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

namespace fp64sim {
namespace {

std::optional<Index> listed_bytes(const char* path, std::string_view label) {
  std::ifstream file(path);
  Index kilobytes = 0;
  for (std::string word; file >> word;) {
    if (word == label && file >> kilobytes) return kilobytes * 1024;
  }
  return std::nullopt;
}

}  // namespace

Index available_memory() {
  return listed_bytes("/proc/meminfo", "MemAvailable:").value_or(std::numeric_limits<Index>::max());
}

Index resident_memory() { return listed_bytes("/proc/self/status", "VmRSS:").value_or(0); }

Index unused_address_space() {
  const auto left = [](auto resource, std::string_view label) {
    rlimit limit{};
    getrlimit(resource, &limit);
    const auto allowed =
        static_cast<Index>(std::min<rlim_t>(limit.rlim_cur, std::numeric_limits<Index>::max()));
    return allowed - listed_bytes("/proc/self/status", label).value_or(0);
  };
  return std::min(left(RLIMIT_AS, "VmSize:"), left(RLIMIT_DATA, "VmData:"));
}

}  // namespace fp64sim
