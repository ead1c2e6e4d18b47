#pragma once

#include <vector>

#include "engine/core/box.hpp"

namespace fp64sim {

struct ProbeRow {
  int probe;
  Index step;
  double time;
  std::vector<double> values;  // [point][channel]
};

}  // namespace fp64sim
