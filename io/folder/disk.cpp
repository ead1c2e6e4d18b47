#include "io/folder/disk.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

namespace fp64sim::disk {
namespace {

thread_local std::vector<const Guard*> guards;

int open_guarded(const Path& path, int flags) {
  const Path name = (flags & O_ACCMODE) == O_RDONLY ? path : checked_name(path);
  return open(name.c_str(), flags | O_CLOEXEC, 0666);
}

void sync_parent(const Path& path) {
  const Path folder = path.has_parent_path() ? path.parent_path() : ".";
  const File file(folder, O_RDONLY | O_DIRECTORY);
  if (fsync(file.descriptor()) != 0 && errno != EINVAL) fail("sync", folder, errno);  // EINVAL: it cannot
}

}  // namespace

Guard::Guard(Path folder, std::function<void()> check)
    : folder_(std::move(folder)),
      check_(std::move(check)),
      descriptor_(open(folder_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail("read", folder_, errno);
  guards.push_back(this);
}

Guard::~Guard() {
  std::erase(guards, this);
  close(descriptor_);
}

bool Guard::covers(const Path& path) const {
  const Path relative = path.lexically_relative(folder_);
  return !relative.empty() && *relative.begin() != "..";
}

Path Guard::pinned(const Path& path) const {
  return fmt::format("/proc/self/fd/{}", descriptor_) / path.lexically_relative(folder_);
}

std::vector<const Guard*>& guards_of_this_thread() { return guards; }

void check_guards(const Path& path) {
  for (const Guard* guard : guards) {
    if (guard->covers(path)) guard->check();
  }
}

Path checked_name(const Path& path) {
  check_guards(path);
  for (const Guard* guard : guards) {
    if (guard->covers(path)) return guard->pinned(path);
  }
  return path;
}

void fail(std::string_view verb, const Path& path, std::string_view reason) {
  check_guards(path);
  throw Failure(fmt::format("cannot {} {}: {}", verb, path.string(), reason));
}

void fail(std::string_view verb, const Path& path, int error_number) {
  fail(verb, path, std::strerror(error_number));
}

File::File(const Path& path, int flags) : path_(path), descriptor_(open_guarded(path, flags)) {
  if (descriptor_ < 0) fail((flags & O_ACCMODE) == O_RDONLY ? "read" : "write", path, errno);
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::int64_t File::size() const {
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail("read", path_, errno);
  return status.st_size;
}

std::string File::read(std::size_t most_bytes) const {
  std::string bytes(most_bytes, '\0');
  const ssize_t length = pread(descriptor_, bytes.data(), bytes.size(), 0);
  if (length < 0) fail("read", path_, errno);
  bytes.resize(length);
  return bytes;
}

void File::write(std::string_view bytes, std::int64_t offset) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0) fail("write", path_, errno);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void File::truncate(std::int64_t size) {
  if (ftruncate(descriptor_, size) != 0) fail("write", path_, errno);
}

bool File::reserve() {
  // Not posix_fallocate, which falls back to one rank writing to every block.
  while (fallocate(descriptor_, 0, 0, size()) != 0) {
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO) fail("write", path_, errno);
    if (errno != EINTR) return false;  // file systems have many ways to decline; Lustre's is 524
  }
  return true;
}

void File::start_syncing() { sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE); }

void File::sync() {
  if (fsync(descriptor_) != 0) fail("write", path_, errno);
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0) fail("write", path_, errno);
}

Path partial(const Path& path) { return Path(path) += kPartialSuffix; }

void publish(const Path& path) { disk::rename(partial(path), path); }

void replace(const Path& path, std::string_view text) {
  if (read(path) == text) return;
  File file(partial(path), O_WRONLY | O_CREAT | O_TRUNC);
  file.write(text, 0);
  file.sync();
  publish(path);
}

std::optional<std::string> read(const Path& path) {
  if (!disk::exists(path)) return std::nullopt;
  const File file(path, O_RDONLY);
  return file.read(file.size());
}

bool exists(const Path& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0) return true;
  if (errno != ENOENT) fail("read", path, errno);
  return false;
}

void make_folder(const Path& path) {
  check_guards(path);
  std::error_code error;
  const bool created = std::filesystem::create_directories(path, error);
  if (error) fail("create", path, error.value());
  if (created) sync_parent(path);
}

void rename(const Path& from, const Path& to) {
  check_guards(to);
  if (::rename(from.c_str(), to.c_str()) != 0) fail("write", to, errno);
  sync_parent(to);
}

void remove(const Path& path) {
  if (!disk::exists(path)) return;
  check_guards(path);
  if (unlink(path.c_str()) != 0) fail("remove", path, errno);
}

void discard(const Path& path) noexcept {
  try {
    disk::remove(path);
  } catch (const std::exception&) {
    return;  // an earlier failure is the one to report
  }
}

std::optional<double> free_bytes(const Path& path) {
  struct statvfs status {};
  if (statvfs(path.c_str(), &status) != 0 || status.f_blocks == 0) return std::nullopt;
  return static_cast<double>(status.f_bavail) * static_cast<double>(status.f_frsize);
}

void link(const Path& target, const Path& name) {
  std::error_code missing;
  if (std::filesystem::equivalent(target, name, missing)) return;
  const Path temporary = partial(name);
  check_guards(temporary);
  if (::link(target.c_str(), temporary.c_str()) != 0) {
    if (errno != EPERM && errno != EXDEV && errno != EOPNOTSUPP) fail("write", name, errno);
    const Path relative = std::filesystem::relative(target, name.parent_path());
    if (symlink(relative.c_str(), temporary.c_str()) != 0) fail("write", name, errno);
  }
  publish(name);
}

}  // namespace fp64sim::disk
