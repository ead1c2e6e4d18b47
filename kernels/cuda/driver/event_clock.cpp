#include "kernels/cuda/driver/event_clock.hpp"

#include <exception>
#include <utility>

namespace fp64sim::cuda {

bool EventClock::mark() noexcept try {
  if (unused_.empty()) unused_.push_back(make_event(CU_EVENT_DEFAULT));
  check(driver().cuEventRecord(unused_.back().get(), device_.stream(Lane::compute)), "being timed");
  marks_.push_back(std::move(unused_.back()));
  unused_.pop_back();
  return true;
} catch (const std::exception&) {
  return false;
}

std::optional<double> EventClock::take_interval() noexcept {
  float milliseconds = 0;
  if (driver().cuEventElapsedTime(&milliseconds, marks_[0].get(), marks_[1].get()) != CUDA_SUCCESS)
    return std::nullopt;
  unused_.push_back(std::move(marks_.front()));
  marks_.pop_front();
  return milliseconds / 1e3;
}

}  // namespace fp64sim::cuda
