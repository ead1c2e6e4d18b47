// What records compute from the fields: monitors, profiles, and the defines in snapshots and images.
#pragma once

#include <span>
#include <vector>

#include "engine/exec/grid_runtime.hpp"
#include "engine/exec/refresher.hpp"

namespace fp64sim {

// As Executor's calls, and collective like them.
class DerivedValues {
 public:
  DerivedValues(GridRuntime& grid, Refresher& refresher);

  std::vector<double> monitors(const Instant& now);
  std::vector<std::vector<double>> profiles(const Instant& now, bool is_last);
  void compute_defines(const Instant& now, std::span<const int> fields);

 private:
  void prepare(const Instant& now, std::span<const Monitor* const> due);
  void take(const ProfileGroup& group, std::vector<std::vector<double>>& rows);

  GridRuntime& grid_;
  Refresher& refresher_;
  const Monitors& monitors_;
  bool has_refreshed_monitors_;
  Buffer totals_;  // of one group of profiles
};

}  // namespace fp64sim
