// A schedule is one way to run a fusion as one kernel. All should give the same bits.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/backend/accelerator.hpp"
#include "kernels/cuda/driver/module.hpp"

namespace fp64sim::cuda {

class Schedule : public FusedKernel {
 public:
  explicit Schedule(Device& device) : device_(device) {}

  // An estimate, in clocks of the GPU, good only for ranking schedules.
  virtual double clocks(const Index3& extent) const = 0;
  // Estimates compare well only within a family, so a search takes the best of each.
  virtual int family() const { return 0; }
  virtual std::string source() const = 0;
  // What a trial's verdict holds for. A kernel that takes its problem as data adds that problem's shape.
  virtual std::string subject() const { return source(); }

  const Function& function();  // compiles it on first use

 protected:
  Device& device() const { return device_; }
  Module& module() { return function(), module_.value(); }

 private:
  virtual Function load(Module& module) const = 0;

  Device& device_;
  std::optional<Module> module_;
  Function function_;
};

using Schedules = std::vector<std::unique_ptr<Schedule>>;

// What a pass asks of the card for each cell.
struct Work {
  explicit Work(const Pass& pass);

  double fp64_instructions = 0;
  double other_instructions = 0;
  double loads = 0;
  double planes = 0;  // read, counting each channel of each buffer
  double bytes = 0;   // of device memory, if everything is read once
};

double instructions_for(Op op);                                 // of the FP64 units
double instructions_for(std::span<const Accumulation> totals);  // of the others

// Clocks that a multiprocessor needs for one double.
inline constexpr double kSharedClocks = 1.0 / 16;  // from shared memory or the first cache
inline constexpr double kCacheClocks = 1.0 / 3;    // from the second cache
inline constexpr double kMemoryLatency = 600;      // clocks

inline constexpr double kInstructionsPerClock = 128;  // of any kind, each for one thread

// To keep a multiprocessor busy, when each has many independent sums.
inline constexpr int kEnoughThreads = 384;

// How many blocks a multiprocessor holds at once; 0 if one is too large.
int resident_blocks(const Traits& traits, int threads, int registers_per_thread, Index shared_bytes);

// The clocks for `blocks` that each keep a multiprocessor busy for `clocks_each`, at the share of its rate
// that this many resident threads can reach.
double clocks_in_waves(const Traits& traits, Index blocks, double clocks_each, int resident_threads);

}  // namespace fp64sim::cuda
