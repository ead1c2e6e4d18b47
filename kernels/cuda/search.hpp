// Chooses among a fusion's schedules: by their estimates, then by trials on the card. A schedule must give
// the bits of the plain kernels there before it may run a step.
#pragma once

#include <vector>

#include "kernels/cuda/plain/copy_kernels.hpp"
#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {

class Search {
 public:
  Search(Device& device, CopyKernels& copy_kernels) : device_(device), copy_kernels_(copy_kernels) {}

  // Those that a trial takes, best estimate first.
  struct Finalists {
    std::vector<Schedule*> schedules;
    bool are_timed = false;  // if not, the first with the right bits wins
  };
  // `share` is that of the run's steps which the kernel would take.
  Finalists finalists(const Schedules& schedules, const Index3& extent, double share) const;

  // Null if none has the right bits. The result is cached across runs.
  Schedule* choose(const Finalists& finalists, const Fusion& fusion, const Index3& extent,
                   const std::function<Trial()>& set_up);

  void try_all() { tries_all_ = true; }
  const std::vector<Candidate>& candidates() const { return candidates_; }
  void forget() {
    tries_all_ = false;
    candidates_.clear();
  }

 private:
  std::vector<Candidate> run_trials(const Finalists& finalists, const Fusion& fusion, const Index3& extent,
                                    const Trial& trial);

  Device& device_;
  CopyKernels& copy_kernels_;
  bool tries_all_ = false;
  std::vector<Candidate> candidates_;
};

}  // namespace fp64sim::cuda
