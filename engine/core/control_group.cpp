#include "engine/core/control_group.hpp"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace fp64sim {
namespace {

namespace fs = std::filesystem;

// From the top down. A container may have its own group mounted as the top, and lack the folders below.
std::vector<fs::path> groups_of(const std::string& controller, const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream list(root / "proc/self/cgroup");
  for (std::string number, controllers, group; std::getline(list, number, ':') &&
                                               std::getline(list, controllers, ':') &&
                                               std::getline(list, group);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    folders.push_back(root / "sys/fs/cgroup" / (is_version_2 ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

void keep_least(std::optional<Index>& least, Index value) { least = std::min(least.value_or(value), value); }

}  // namespace

std::optional<Index> control_group_memory(const fs::path& root) {
  std::optional<Index> least;
  for (const fs::path& group : groups_of("memory", root)) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      if (Index bytes = 0; std::ifstream(group / name) >> bytes) keep_least(least, bytes);
    }
  }
  return least;
}

std::optional<Index> control_group_cores(const fs::path& root) {
  std::optional<Index> least;
  for (const fs::path& group : groups_of("cpu", root)) {
    Index quota = 0;
    Index period = 0;
    std::ifstream(group / "cpu.max") >> quota >> period;
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
    if (quota > 0 && period > 0) keep_least(least, ceil_div(quota, period));
  }
  return least;
}

}  // namespace fp64sim
