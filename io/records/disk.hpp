// Files that survive a crash. Every failure is a MachineError that names the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace fp64sim::disk {

using Path = std::filesystem::path;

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
  void write(std::string_view bytes, std::int64_t offset);
  void append(std::string_view bytes) { write(bytes, size()); }
  void truncate(std::int64_t size);
  void reserve();        // claims the blocks under the whole file, where the file system can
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
void remove(const Path& path);  // if it exists

// Gives `target` a second name, which outlives the first where the file system has hard links.
void link(const Path& target, const Path& name);

}  // namespace fp64sim::disk
