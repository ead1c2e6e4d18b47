// Preloaded into fp64sim, this counts the calls that change a folder, and breaks one of them.
//
//   FAULT_FOLDER  the folder, as an absolute path
//   FAULT_AT      the number of the call to break, from 1, or `all`
//   FAULT_ERRNO   the error that it returns, or 0 to succeed without doing anything
//                 (without this, the process is killed, halfway through a write)
//   FAULT_SECONDS instead of breaking, the call takes this much longer
//   FAULT_UNTIL   or it waits until this file exists
//   FAULT_ONLY    count only calls of this name; those that change nothing are not counted otherwise
//   FAULT_RANK    count only on this rank
//   FAULT_TRACE   a file that gets one line for each call counted: its name and its path
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <thread>

namespace {

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string path_of(int descriptor) {
  std::string path(4096, '\0');
  const std::string link = "/proc/self/fd/" + std::to_string(descriptor);
  path.resize(std::max<ssize_t>(readlink(link.c_str(), path.data(), path.size()), 0));
  return path;
}

// fp64sim opens its files through a descriptor of their folder.
std::string path_of(const char* path) {
  int folder = 0;
  int length = 0;
  if (std::sscanf(path, "/proc/self/fd/%d%n", &folder, &length) != 1) return path;
  return path_of(folder) + (path + length);
}

bool count_call(const std::string& call, const std::string& path) {
  static int count = 0;
  static std::mutex mutex;
  const std::string only = setting("FAULT_ONLY");
  const std::string rank = setting("FAULT_RANK");
  const bool changes_nothing = call == "pread" || call == "readdir" || call == "flock" || call == "fcntl";
  if (only.empty() ? changes_nothing : call != only) return false;
  if (!rank.empty() && rank != setting("OMPI_COMM_WORLD_RANK")) return false;
  if (setting("FAULT_FOLDER").empty() || !path.starts_with(setting("FAULT_FOLDER"))) return false;
  const std::lock_guard lock(mutex);
  if (std::FILE* trace = std::fopen(setting("FAULT_TRACE").c_str(), "a")) {
    std::fprintf(trace, "%s %s\n", call.c_str(), path.c_str());
    std::fclose(trace);
  }
  return std::to_string(++count) == setting("FAULT_AT") || setting("FAULT_AT") == "all";
}

bool is_the_one(const std::string& call, const std::string& path) {
  if (!count_call(call, path)) return false;
  const std::string seconds = setting("FAULT_SECONDS");
  const std::string gate = setting("FAULT_UNTIL");
  if (!seconds.empty()) std::this_thread::sleep_for(std::chrono::duration<double>(std::stod(seconds)));
  while (!gate.empty() && access(gate.c_str(), F_OK) != 0) usleep(10000);
  return seconds.empty() && gate.empty();
}

bool kills() { return setting("FAULT_ERRNO").empty(); }

int fail() {
  if (kills()) std::raise(SIGKILL);
  errno = std::stoi(setting("FAULT_ERRNO"));
  return errno == 0 ? 0 : -1;
}

template <class Result, class... Arguments>
Result real(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

template <class Result = int, class File, class... Arguments>
Result intercept(const char* name, File file, Arguments... arguments) {
  return is_the_one(name, path_of(file)) ? fail() : real<Result>(name, file, arguments...);
}

int open_file(const char* path, int flags, std::va_list rest) {
  const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
  if ((flags & O_CREAT) != 0 && is_the_one("open", path_of(path))) return fail();
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

ssize_t write_at(int file, const void* data, size_t size, off_t offset) {
  if (!is_the_one("pwrite", path_of(file))) return real<ssize_t>("pwrite", file, data, size, offset);
  real<ssize_t>("pwrite", file, data, size / 2, offset);
  return fail();
}

}  // namespace

extern "C" {

int open(const char* path, int flags, ...) {
  std::va_list rest;
  va_start(rest, flags);
  const int file = open_file(path, flags, rest);
  va_end(rest);
  return file;
}
int open64(const char*, int, ...) __attribute__((alias("open")));

ssize_t pwrite(int file, const void* data, size_t size, off_t at) { return write_at(file, data, size, at); }
ssize_t pwrite64(int file, const void* data, size_t size, off_t at) { return write_at(file, data, size, at); }
ssize_t pwritev(int file, const iovec* parts, int count, off_t at) {
  return is_the_one("pwrite", path_of(file)) ? fail() : real<ssize_t>("pwritev", file, parts, count, at);
}
ssize_t pread(int file, void* data, size_t size, off_t at) {
  return intercept<ssize_t>("pread", file, data, size, at);
}
ssize_t pread64(int file, void* data, size_t size, off_t at) { return pread(file, data, size, at); }
int ftruncate(int file, off_t size) noexcept { return intercept("ftruncate", file, size); }
int ftruncate64(int file, off_t size) noexcept { return intercept("ftruncate", file, size); }
int fallocate(int file, int mode, off_t at, off_t size) {
  return intercept("fallocate", file, mode, at, size);
}
int fsync(int file) { return intercept("fsync", file); }
int flock(int file, int how) noexcept { return intercept("flock", file, how); }
int fcntl(int file, int command, ...) {
  std::va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (command == F_OFD_SETLK && is_the_one("fcntl", path_of(file))) return fail();
  return real<int>("fcntl", file, command, argument);
}
int fcntl64(int, int, ...) __attribute__((alias("fcntl")));
dirent* readdir(DIR* folder) {
  return is_the_one("readdir", path_of(dirfd(folder))) && fail() != 0 ? nullptr
                                                                      : real<dirent*>("readdir", folder);
}
int mkdir(const char* path, mode_t mode) noexcept { return intercept("mkdir", path, mode); }
int rename(const char* from, const char* to) noexcept { return intercept("rename", from, to); }
int link(const char* from, const char* to) noexcept { return intercept("link", from, to); }
int unlink(const char* path) noexcept { return intercept("unlink", path); }
}
