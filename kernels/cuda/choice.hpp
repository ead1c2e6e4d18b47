// Chooses among schedules: by their estimates, then, where it can matter, by timing the best few on the card.
#pragma once

#include <map>

#include "kernels/cuda/schedule.hpp"

namespace fp64sim::cuda {

class Choice {
 public:
  Choice(Device& device, Schedules schedules) : device_(device), schedules_(std::move(schedules)) {}

  std::size_t size() const { return schedules_.size(); }
  Schedule& operator[](std::size_t number) const { return *schedules_.at(number); }

  // The least estimate; infinity if there is no schedule.
  double clocks(const Index3& extent);

  // Compiles what `fastest` would time for this extent.
  void compile_finalists(const Index3& extent);

  // There must be a schedule. The first call for an extent may run the steps several times, which leaves
  // what they read as it was. The result is cached across runs.
  Schedule& fastest(const Layout& layout, Steps steps);

 private:
  struct Ranking {
    std::vector<std::pair<double, Schedule*>> by_estimate;
    Schedule* fastest = nullptr;

    std::vector<Schedule*> finalists() const;  // none if timing cannot pay
  };

  Ranking& ranking(const Index3& extent);
  Schedule* search(const Ranking& ranking, const Layout& layout, Steps steps);

  Device& device_;
  Schedules schedules_;
  std::map<Index3, Ranking> rankings_;
};

}  // namespace fp64sim::cuda
