// A run in memory as bytes, from which this release can make it again.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/config.hpp"
#include "library/run/memory_recorder.hpp"

namespace fp64sim {

struct RunState {
  Instant now;
  bool is_changed = false;  // from outside
  // As the next step reads them. They go by name, since a gradient's plan has more.
  std::map<std::string, double> scalars;
  std::map<std::string, std::vector<NdArray>> fields;  // by level
  std::vector<MemoryRecorder::Rows> rows;
};

// The config's arrays are among the bytes. Its input files are not: they are read again from where they lie.
std::string packed(const Config& config, const RunState& state);

struct UnpackedRun {
  Config config;
  RunState state;
};
UnpackedRun unpacked(std::string_view bytes);  // throws ConfigError

}  // namespace fp64sim
