// The limits that a batch system or a container has set for this process, in either version of Linux's
// control groups. Each is the least of its own group's and those above it. /proc and /sys lie under `root`.
#pragma once

#include <filesystem>
#include <optional>

#include "engine/core/box.hpp"

namespace fp64sim {

// In bytes. A job that passes it is killed.
std::optional<Index> control_group_memory(const std::filesystem::path& root = "/");

// A container may see every core of its host, and yet get the time of only this many.
std::optional<Index> control_group_cores(const std::filesystem::path& root = "/");

}  // namespace fp64sim
