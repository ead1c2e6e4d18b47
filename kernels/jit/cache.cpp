// An entry is <cache>/<digest of source and target>/<digest of compiler>.bin: a checksum, then the bytes.
// Readers take no lock, since entries appear by rename and a torn one fails its checksum.
#include "kernels/jit/cache.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <optional>

#include "engine/core/heartbeat.hpp"
#include "engine/core/log.hpp"
#include "engine/core/waiting.hpp"
#include "kernels/jit/files.hpp"

namespace fp64sim {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t digest_length = 32;
constexpr double kSecondsUntilSuspended = 10;

// Covers the folder's name too, so that an entry in the wrong place does not pass.
std::string checksum(const fs::path& entry, std::string_view bytes) {
  return digest(entry.parent_path().filename().string() + digest(bytes));
}

std::optional<std::string> read_entry(const fs::path& entry) {
  const std::string stored = jit::read_file(entry);
  if (stored.size() < digest_length) return std::nullopt;
  std::string bytes = stored.substr(digest_length);
  if (!stored.starts_with(checksum(entry, bytes))) return std::nullopt;
  return bytes;
}

std::optional<std::string> read_any_entry(const fs::path& folder) {
  std::error_code unreadable;
  for (const auto& file : fs::directory_iterator(folder, unreadable)) {
    if (auto bytes = read_entry(file.path())) return bytes;
  }
  return std::nullopt;
}

void publish(const fs::path& entry, const std::string& bytes) {
  std::string draft = entry.string() + ".XXXXXX";
  const jit::Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (file.number() < 0) return;
  if (!jit::write_file(draft, checksum(entry, bytes) + bytes) || rename(draft.c_str(), entry.c_str()) != 0) {
    unlink(draft.c_str());
  }
}

// Entries are code that this user will run, so nobody else may add any.
void make_private_folders(const fs::path& folder) {
  fs::path partial;
  for (const fs::path& part : folder) mkdir((partial /= part).c_str(), S_IRWXU);
}

// True also where there are no locks to be had.
bool try_to_lock(const jit::Descriptor& lock) {
  return flock(lock.number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

// Takes the lock, unless its holder has stopped working.
void wait_for_builder(const jit::Descriptor& lock, const fs::path& path) {
  HeartbeatListener builder(path);
  wait_for(
      fmt::format("another process, which holds the kernel cache's lock {} (or another rank of this one)",
                  path.string()),
      [&] {
        if (try_to_lock(lock)) return true;
        if (builder.hears_beat() || builder.seconds_of_silence() < kSecondsUntilSuspended) return false;
        log::notice(fmt::format("the process that holds {} seems suspended, so this one compiles for itself",
                                path.string()));
        return true;
      });
}

fs::path from_environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path folder_of(const CacheKey& key) { return key.cache / digest(digest(key.source) + key.target); }
fs::path entry_of(const CacheKey& key) { return folder_of(key) / (digest(key.compiler) + ".bin"); }

// The lock only saves work: where it cannot be had, each process works for itself.
void work_under_lock(const CacheKey& key, const std::function<void()>& work, bool waits) {
  if (key.cache.empty()) return work();
  const fs::path folder = folder_of(key);
  make_private_folders(folder);
  const jit::Descriptor lock(
      open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (waits) {
    wait_for_builder(lock, folder / "lock");
  } else if (!try_to_lock(lock)) {
    return;
  }
  // Closing would not release it, if a child that was forked meanwhile has the descriptor too.
  const std::shared_ptr<void> release(nullptr, [&](void*) { flock(lock.number(), LOCK_UN); });
  const Heartbeat working(lock.number());
  work();
}

std::optional<std::string> find_or_build(const CacheKey& key, const std::function<std::string()>& build,
                                         bool waits) {
  std::optional<std::string> bytes = find_in_cache(key);
  const auto build_if_missing = [&] {
    bytes = find_in_cache(key);
    if (!bytes) put_in_cache(key, bytes.emplace(build()));
  };
  if (!bytes) work_under_lock(key, build_if_missing, waits);
  return bytes;
}

}  // namespace

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::optional<std::string> find_in_cache(const CacheKey& key) {
  if (key.cache.empty()) return std::nullopt;
  return key.compiler.empty() ? read_any_entry(folder_of(key)) : read_entry(entry_of(key));
}

void put_in_cache(const CacheKey& key, const std::string& bytes) {
  if (key.cache.empty()) return;
  make_private_folders(folder_of(key));
  publish(entry_of(key), bytes);
}

void with_cache_lock(const CacheKey& key, const std::function<void()>& work) {
  work_under_lock(key, work, true);
}

fs::path cache_folder() {
  if (fs::path chosen = from_environment("FP64SIM_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path xdg = from_environment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "fp64sim";
  if (const fs::path home = from_environment("HOME"); !home.empty()) return home / ".cache/fp64sim";
  return {};
}

std::string cached(const CacheKey& key, const std::function<std::string()>& build) {
  return find_or_build(key, build, true).value();
}

std::optional<std::string> cached_unless_taken(const CacheKey& key,
                                               const std::function<std::string()>& build) {
  return find_or_build(key, build, false);
}

}  // namespace fp64sim
