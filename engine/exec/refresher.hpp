// Puts the refreshed values (engine/transform/refresh.hpp) in the place of the steps' own while records are
// taken, and takes them away again. Between the two, the steps' values wait in spare buffers.
#pragma once

#include <functional>
#include <vector>

#include "engine/exec/grid_runtime.hpp"

namespace fp64sim {

class Refresher {
 public:
  explicit Refresher(GridRuntime& grid) : grid_(grid) {}

  void refresh(const Instant& now);  // collective, and does nothing twice
  void undo();
  void with_carried_fields(const std::function<void()>& work);

  bool is_fresh() const { return is_fresh_; }
  double carried_scalar(int number) const { return carried_scalars_[number]; }  // while it is fresh

 private:
  void run_stages(const Instant& now);
  void swap_fields(bool refreshed_ones);
  void put_back(bool refreshed_ones);
  void show_nan();

  GridRuntime& grid_;
  bool is_fresh_ = false;
  bool has_failed_ = false;
  std::vector<double> carried_scalars_;
};

// Whether a refresh may change what these record.
bool needs_refresh(const Problem& problem, const Probe& probe);
bool needs_refresh(const Problem& problem, const Monitors& monitors);
bool needs_refresh(const Problem& problem, const Monitors& monitors, const Monitor& one);

}  // namespace fp64sim
