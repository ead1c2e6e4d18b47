#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/core/box.hpp"

namespace fp64sim {

// An environment variable of `count` whole numbers with commas between them, each at least `least`.
std::optional<std::vector<Index>> numbers_from_environment(const char* name, std::size_t count, Index least);

// The folders in a variable such as PATH.
std::vector<std::filesystem::path> folders_from_environment(const char* name);

std::string host_name();

}  // namespace fp64sim
