// How a config's gradient agrees with central differences, as `fp64sim check --gradient` prints it.
#pragma once

#include <string>
#include <vector>

#include "library/request.hpp"

namespace fp64sim {

struct GradientReport {
  // Slopes along a seeded direction, whose entries are of about the input's own size.
  struct Input {
    std::string name;
    double by_gradient = 0;
    double by_differences = 0;
    double step = 0;   // that agreed best; 0 if no run with other values came to its end
    double error = 1;  // as a share of the larger slope
    bool agrees = false;
  };

  double objective = 0;
  std::vector<Input> inputs;
};

// Collective. It runs the config once there and back, and then a few times for each input.
GradientReport check_gradient(const RunRequest& request);

}  // namespace fp64sim
