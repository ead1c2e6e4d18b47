// Compiled kernels, kept per user across runs.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace fp64sim {

struct CacheKey {
  std::string source;  // all that is compiled, templates included
  std::string target;  // the flags, with the CPU's features or the GPU's architecture spelled out
  // The compiler and its version. Empty if there is none: then an entry from any compiler will do.
  std::string compiler;
};

// FP64SIM_CACHE_DIR, else fp64sim in the XDG cache folder. Empty for a user without a home.
std::filesystem::path cache_folder();

// The bytes that `build` returns for this key, from the cache if it has them whole. Processes that ask at the
// same time build once: the others `wait_for` it. A cache that cannot be written is no error.
std::string cached(const CacheKey& key, const std::function<std::string()>& build);

// The same, but it gives nothing where `cached` would wait. So those who need the same entries can share the
// work of building them.
std::optional<std::string> cached_unless_taken(const CacheKey& key,
                                               const std::function<std::string()>& build);

}  // namespace fp64sim
