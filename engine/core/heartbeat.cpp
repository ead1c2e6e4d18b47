#include "engine/core/heartbeat.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <mutex>
#include <utility>

namespace fp64sim {
namespace {

void beat(const std::stop_token& stop, int descriptor) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  while (!sleeper.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); }))
    futimens(descriptor, nullptr);
}

// NFS asks its server when a file is opened, and may answer a plain stat from its cache.
std::chrono::nanoseconds time_of_modification(const std::filesystem::path& file) {
  struct stat status {};
  if (const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC); descriptor >= 0) {
    fstat(descriptor, &status);
    close(descriptor);
  }
  return std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

}  // namespace

Heartbeat::Heartbeat(int descriptor) : thread_(beat, descriptor) {}

HeartbeatListener::HeartbeatListener(std::filesystem::path file)
    : file_(std::move(file)), modified_(time_of_modification(file_)) {}

bool HeartbeatListener::hears_beat() {
  const std::chrono::nanoseconds modified = time_of_modification(file_);
  if (std::exchange(modified_, modified) == modified) return false;
  heard_ = std::chrono::steady_clock::now();
  return true;
}

double HeartbeatListener::seconds_of_silence() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - heard_).count();
}

}  // namespace fp64sim
