// Compiled kernels, kept per user across runs.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace fp64sim {

// FP64SIM_CACHE_DIR, else fp64sim in the XDG cache folder. Empty for a user without a home.
std::filesystem::path cache_folder();

struct CacheKey {
  std::string source;  // all that is compiled, templates included, or a digest of that
  std::string target;  // the flags, with the CPU's features or the GPU's architecture spelled out
  // The compiler and its version. Empty if there is none: then an entry from any compiler will do.
  std::string compiler;
  std::filesystem::path cache = cache_folder();
};

std::string digest(std::string_view bytes);  // 32 hexadecimal digits

// An entry that is damaged counts as missing, and a cache that cannot be written is no error.
std::optional<std::string> find_in_cache(const CacheKey& key);
void put_in_cache(const CacheKey& key, const std::string& bytes);

// Of the processes that ask at the same time, one works while the others `wait_for` it.
void with_cache_lock(const CacheKey& key, const std::function<void()>& work);

// The bytes that `build` returns for this key, from the cache if it has them. Processes that ask at the same
// time build once.
std::string cached(const CacheKey& key, const std::function<std::string()>& build);

// The same, but it gives nothing where `cached` would wait. So those who need the same entries can share the
// work of building them.
std::optional<std::string> cached_unless_taken(const CacheKey& key,
                                               const std::function<std::string()>& build);

}  // namespace fp64sim
