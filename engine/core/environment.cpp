#include "engine/core/environment.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <sstream>

#include "engine/core/error.hpp"

namespace fp64sim {

std::optional<std::vector<Index>> numbers_from_environment(const char* name, std::size_t count, Index least) {
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  std::istringstream stream(std::string(text) + ',');
  std::vector<Index> numbers(count);
  bool valid = true;
  for (Index& number : numbers) valid = valid && stream >> number && number >= least && stream.get() == ',';
  if (!valid || stream.get() != EOF) {
    throw ConfigError(
        fmt::format("{} is '{}'", name, text),
        fmt::format("it takes {} of at least {}",
                    count == 1 ? "a whole number" : fmt::format("{} whole numbers, with commas,", count),
                    least));
  }
  return numbers;
}

std::vector<std::filesystem::path> folders_from_environment(const char* name) {
  const char* text = std::getenv(name);
  std::istringstream stream(text == nullptr ? "" : text);
  std::vector<std::filesystem::path> folders;
  for (std::string folder; std::getline(stream, folder, ':');)
    folders.emplace_back(folder.empty() ? "." : folder);
  return folders;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace fp64sim
