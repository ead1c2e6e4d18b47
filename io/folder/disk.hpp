// Files that survive a crash. Every failure is a MachineError that names the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/error.hpp"

namespace fp64sim::disk {

using Path = std::filesystem::path;

class Failure : public MachineError {
 public:
  explicit Failure(const std::string& cause) : MachineError(cause) {}
};

// While it lives, `check` comes before each change that this thread makes under `folder`, and may throw. It
// also comes before a failure there is reported, since it may know the real cause.
class Guard {
 public:
  Guard(Path folder, std::function<void()> check);
  ~Guard();
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  bool covers(const Path& path) const;
  void check() const { check_(); }
  Path pinned(const Path& path) const;

 private:
  Path folder_;
  std::function<void()> check_;
  int descriptor_;  // of the folder
};
std::vector<const Guard*>& guards_of_this_thread();  // for a thread that works for another to take over
void check_guards(const Path& path);                 // for a change that a library makes

// Checks the guards, and returns the name to open `path` by. That leads into the folder that was checked,
// even if this process is suspended now and another folder takes the name meanwhile.
Path checked_name(const Path& path);

[[noreturn]] void fail(std::string_view verb, const Path& path, std::string_view reason);
[[noreturn]] void fail(std::string_view verb, const Path& path, int error_number);

class File {
 public:
  File(const Path& path, int flags);  // as open(2) takes them
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  std::int64_t size() const;
  std::string read(std::size_t most_bytes) const;  // from the start
  void write(std::string_view bytes, std::int64_t offset);
  void append(std::string_view bytes) { write(bytes, size()); }
  void truncate(std::int64_t size);
  bool reserve();        // claims the blocks under the whole file; false if the file system cannot
  void start_syncing();  // lets the disk work while more is written
  void sync();
  void close();  // where a network file system reports a failed write

 private:
  Path path_;
  int descriptor_;
};

// A file is written under this name, and gets its own from `publish` once it is whole and synced.
inline constexpr std::string_view kPartialSuffix = ".part";
Path partial(const Path& path);
void publish(const Path& path);

// A reader sees the old text or the new. A file that holds `text` already is left alone.
void replace(const Path& path, std::string_view text);
std::optional<std::string> read(const Path& path);  // nothing if there is no such file

bool exists(const Path& path);  // a dangling link does
void make_folder(const Path& path);
void rename(const Path& from, const Path& to);
void remove(const Path& path);            // if it exists
void discard(const Path& path) noexcept;  // the same, where it can

std::optional<double> free_bytes(const Path& path);  // on its file system, if that tells

// Gives `target` a second name, which outlives the first where the file system has hard links.
void link(const Path& target, const Path& name);

}  // namespace fp64sim::disk
