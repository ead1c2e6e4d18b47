#include "io/folder/digest.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <bit>
#include <map>

namespace fp64sim {

std::string text_digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string problem_digest(const Manifest& manifest) {
  std::string text;
  for (const auto& [key, value] : std::map(manifest.problem.begin(), manifest.problem.end()))
    text += fmt::format("{}={}\n", key, value);
  if (const auto& origin = manifest.origin) {
    text += fmt::format("restart={} {:016x} {}\n", origin->step, std::bit_cast<std::uint64_t>(origin->time),
                        origin->checksums);
  }
  return text_digest(text);
}

}  // namespace fp64sim
