// How fast this machine can move bytes and multiply, measured on the spot.
#pragma once

#include <map>
#include <optional>

namespace fp64sim {

class Backend;

// Per second, of all ranks together.
struct MachineLimits {
  double copy_bytes = 0;                 // read plus written
  std::optional<double> read_bytes;      // of a CPU
  double flops = 0;                      // in FMAs, at two each
  std::map<int, double> upload_bytes{};  // of a field to a GPU, by its channels

  void keep_best(const MachineLimits& other);
};

// Collective. Of the hardware that `backend` runs on.
MachineLimits measure_limits(Backend& backend, int threads);

}  // namespace fp64sim
