// Timing this program against another build. They take turns, so that a machine's slow spells hit both alike.
#pragma once

#include <string>
#include <vector>

namespace fp64sim {

struct GainReport {
  // Each is the median of the runs.
  double points_per_second;
  double other_points_per_second;
  double gain;
  std::vector<double> gain_by_run;
};

// Collective. Its path, as the shell would find it. Refuses to run under a launcher.
std::string find_other_build(const std::string& program);

// Local. Both programs get the `flags` for their `bench`.
GainReport measure_gain(const std::string& other_build, const std::string& workload,
                        const std::vector<std::string>& flags, int runs);

}  // namespace fp64sim
