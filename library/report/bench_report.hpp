// Timing configs: they go through the loop of a run, with nothing written to disk.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "library/hardware/machine_limits.hpp"
#include "library/request.hpp"

namespace fp64sim {

struct BenchReport {
  struct Candidate {  // a kernel that the search on a GPU has weighed
    std::string kernel;
    int steps;
    std::int64_t bytes_per_cell;
    double estimated_seconds;
    std::optional<double> measured_seconds;
    bool has_right_bits;
    bool is_chosen;
  };
  struct Workload {
    std::string name;
    std::array<std::int64_t, 3> shape{};
    std::int64_t steps = 0;
    std::array<std::int64_t, 3> decomposition{};
    int steps_per_sweep = 0;
    bool has_loops = false;  // then the next two count one pass of each, and not the work done
    std::int64_t bytes_per_point = 0;
    std::int64_t flops_per_point = 0;
    double points_per_second = 0;  // the median of the runs
    std::vector<double> points_per_second_by_run;
    std::optional<double> ratio_to_ceiling;  // these two only without loops
    std::optional<double> ratio_to_fma_peak;
    std::vector<Candidate> candidates;
  };

  std::string backend;
  std::string device;
  int ranks = 0;
  int threads = 0;
  MachineLimits limits;
  std::vector<Workload> workloads;
};

struct BenchRequest {
  std::vector<std::string> workloads;  // each a standard workload's name, or a config's path; at least one
  Changes changes;
  Options options;
  int runs;
};

std::vector<std::string> standard_workloads();

// These two are collective.
void check_workloads(const BenchRequest& request);  // throws if one cannot be timed
BenchReport bench(const BenchRequest& request, bool tries_all_candidates);

double median(std::vector<double> values);

}  // namespace fp64sim
