// A sign of life through a file, for processes that may be on other nodes. A lock tells less: a suspended
// process keeps it, and some cluster file systems show it only on its own node.
#pragma once

#include <chrono>
#include <filesystem>
#include <thread>

namespace fp64sim {

// While it lives, and its process runs, the open file gets a new time of modification every second.
class Heartbeat {
 public:
  explicit Heartbeat(int descriptor);

 private:
  std::jthread thread_;
};

// Watches a file for beats. It compares no clocks between nodes.
class HeartbeatListener {
 public:
  explicit HeartbeatListener(std::filesystem::path file);

  bool hears_beat();  // since the last call
  double seconds_of_silence() const;

 private:
  std::filesystem::path file_;
  std::chrono::nanoseconds modified_;
  std::chrono::steady_clock::time_point heard_ = std::chrono::steady_clock::now();
};

}  // namespace fp64sim
