#include "engine/core/memory.hpp"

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

}  // namespace fp64sim
