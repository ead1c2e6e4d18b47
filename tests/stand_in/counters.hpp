// What the stand-in driver has been asked to do on one card. If the card was used, that is appended as a line
// of JSON to the file FP64SIM_STAND_IN_COUNTERS when the process ends.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "tests/stand_in/traffic.hpp"

namespace stand_in {

struct Counters {
  ~Counters();

  void count_launch(const std::string& kernel, std::size_t shared, const Traffic& traffic,
                    const std::string& argument);

  int bus = 0;
  std::size_t contexts = 0;  // retained, as each backend does once
  std::size_t modules = 0;   // loaded
  std::size_t to_device = 0;
  std::size_t to_host = 0;
  std::size_t from_peers = 0;  // bytes that it has read from other cards, or from other processes
  std::size_t waits = 0;
  std::map<std::string, std::size_t> launches;
  std::map<std::string, std::size_t> shared_bytes;
  std::map<std::string, std::size_t> moved_bytes;  // to and from device memory, in all launches
};

const Counters& counters_so_far();  // of the thread's card, for a test that links to the stand-in

}  // namespace stand_in
