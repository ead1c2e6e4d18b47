// Times a run by events on the compute lane, and never makes the host wait for one.
#pragma once

#include <deque>
#include <vector>

#include "engine/core/timings.hpp"
#include "kernels/cuda/driver/device.hpp"

namespace fp64sim::cuda {

class EventClock : public DeviceClock {
 public:
  explicit EventClock(Device& device) : device_(device) {}

  bool mark() noexcept override;
  std::optional<double> take_interval() noexcept override;
  void wait() noexcept override { device_.finish_quietly(); }
  void forget_marks() noexcept override { marks_.clear(); }

 private:
  Device& device_;
  std::deque<Event> marks_;
  std::vector<Event> unused_;
};

}  // namespace fp64sim::cuda
