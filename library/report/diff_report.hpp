// How the values of two checkpoints or snapshots differ. NaN equals NaN.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fp64sim/error.hpp"

namespace fp64sim {

// A pair has the first file's entry, and then the second's. Past levels and scalars count only where both
// files have them, so that a snapshot can equal a checkpoint.
struct DiffReport {
  struct Size {
    std::array<std::int64_t, 3> shape;
    int channels;
    bool operator==(const Size&) const = default;
  };
  struct Array {
    std::string label;  // "u" or "u[t-1]"
    std::array<Size, 2> sizes;
    // If the sizes are equal:
    std::int64_t beyond_tolerance = 0;
    double largest = 0;  // difference, which is between these values, at this cell and channel
    std::array<double, 2> values{};
    std::array<std::int64_t, 3> cell{};
    int channel = 0;
  };
  struct Scalar {
    std::string name;
    std::array<std::optional<double>, 2> values;
    double difference = 0;  // if both files have it
    bool is_beyond_tolerance = false;
  };

  std::array<std::int64_t, 2> steps{};
  std::array<std::vector<std::string>, 2> unmatched_fields;  // that the other file lacks
  std::vector<Array> arrays;
  std::vector<Scalar> scalars;
  bool different = false;
  std::optional<Error> failure;  // to read a file; the rest is then what was found before it
};

struct DiffTolerance {
  double absolute = 0;
  bool tells_zeros_apart = false;
};

// Local. Reads a slab at a time.
DiffReport diff_states(const std::filesystem::path& first, const std::filesystem::path& second,
                       DiffTolerance tolerance);

}  // namespace fp64sim
