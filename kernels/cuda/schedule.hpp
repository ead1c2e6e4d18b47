// A schedule is one way to run a pass, or several steps of it. All give the same bits.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/cuda/module.hpp"

namespace fp64sim::cuda {

// Launches of one pass in a row, each reading what the one before it stored.
using Steps = std::span<const Launch* const>;

class Schedule {
 public:
  virtual ~Schedule() = default;

  // Names the kernel too, so a profiler shows it.
  virtual std::string name() const = 0;
  // An estimate, in clocks of the GPU, good only for ranking schedules.
  virtual double clocks(const Index3& extent) const = 0;
  // Unless that is done already. `run` calls it.
  virtual void compile() {}
  // On the compute lane.
  virtual void run(const Layout& layout, Steps steps) = 0;
};

using Schedules = std::vector<std::unique_ptr<Schedule>>;

// What a pass asks of the card for each cell.
struct Work {
  explicit Work(const Pass& pass);

  double fp64_instructions = 0;
  double loads = 0;
  double planes = 0;  // read, counting each channel of each buffer
  double bytes = 0;   // of device memory, if everything is read once
};

// Clocks that a multiprocessor needs for one double.
inline constexpr double kSharedClocks = 1.0 / 16;  // from shared memory or the first cache
inline constexpr double kCacheClocks = 1.0 / 3;    // from the second cache

// To keep a multiprocessor busy, when each has many independent sums.
inline constexpr int kEnoughThreads = 384;

// How many blocks a multiprocessor holds at once; 0 if one is too large.
int resident_blocks(const Traits& traits, int threads, int registers_per_thread, Index shared_bytes);

// The clocks for `blocks` that each keep a multiprocessor busy for `clocks_each`, at the share of its rate
// that this many resident threads can reach.
double clocks_in_waves(const Traits& traits, Index blocks, double clocks_each, int resident_threads);

}  // namespace fp64sim::cuda
