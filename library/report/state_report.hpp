// What a checkpoint or a snapshot holds, as `fp64sim inspect` prints it.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fp64sim/error.hpp"

namespace fp64sim {

struct StateReport {
  struct Array {
    std::string field;
    int level;          // k in u[t-k]
    std::string label;  // "u" or "u[t-1]"
    std::array<std::int64_t, 3> shape;
    int channels;
    bool single_precision;
    std::uint64_t checksum;  // as stored
    double min = HUGE_VAL;   // of the finite values
    double max = -HUGE_VAL;
    std::int64_t non_finite = 0;
    std::optional<Error> damage{};
    std::optional<std::vector<std::int64_t>>
        lengths{};  // of an array that is no volume; `field` is then its path
  };

  std::int64_t step;
  double time;
  double dt;
  std::array<double, 3> spacing;
  std::array<double, 3> origin;
  std::string problem_digest;  // empty if the file has none
  std::string config;
  std::vector<Array> arrays{};
  std::vector<std::pair<std::string, double>> scalars{};
  std::optional<double> objective{};  // of a gradient
};

// Local. Reads every array a slab at a time, and verifies it. Throws if the file does not open.
StateReport inspect_state(const std::filesystem::path& path);

}  // namespace fp64sim
