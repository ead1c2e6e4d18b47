#include "engine/core/installation.hpp"

namespace fp64sim {

Installation& installation() {
  static Installation own;
  return own;
}

std::filesystem::path packaged(const std::filesystem::path& path) {
  for (const std::filesystem::path& folder : installation().package_folders) {
    if (std::error_code unreadable; exists(folder / path, unreadable)) return folder / path;
  }
  return {};
}

}  // namespace fp64sim
