// What an input file holds, as `fp64sim inspect` prints it.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fp64sim {

struct InputReport {
  struct Axis {
    std::string name;  // empty if it has none
    std::int64_t length;
  };

  std::vector<Axis> axes{};
  std::vector<std::string> files{};
  double min = HUGE_VAL;  // of the finite values
  double max = -HUGE_VAL;
  std::int64_t non_finite = 0;
};

// Local. `name` is FILE, FILE:DATASET, a folder or a pattern. Reads all values, a part at a time. Nothing for
// a state file, or for anything that is in no format of an input.
std::optional<InputReport> inspect_input(const std::string& name);

}  // namespace fp64sim
