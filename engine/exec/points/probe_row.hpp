#pragma once

#include <vector>

#include "engine/core/box.hpp"

namespace fp64sim {

struct ProbeRow {
  int probe;
  Index step;
  double time;
  std::vector<double> values;    // [point][channel]
  std::vector<double> slopes{};  // of those, by each of the probe's Gradient::WallSlope in turn
};

}  // namespace fp64sim
