// Where this copy of fp64sim is, and where pip has put what comes with it.
#pragma once

#include <filesystem>
#include <vector>

namespace fp64sim {

struct Installation {
  std::filesystem::path program = "/proc/self/exe";    // the command `fp64sim`, or a link to it
  std::vector<std::filesystem::path> package_folders;  // Python's, if Python has loaded the library
};

// Change it only before any other call.
Installation& installation();

// The first that exists of `path` within each package folder. Empty if there is none.
std::filesystem::path packaged(const std::filesystem::path& path);

}  // namespace fp64sim
