// A thread that does the disk's slow work, job after job, while the run goes on.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

#include "engine/core/box.hpp"

namespace fp64sim {

// Jobs may not call MPI, and are under the disk guards of the thread that posted the first. Once
// one has thrown, the rest are dropped, since each may rely on those before it.
class Worker {
 public:
  using Ticket = Index;  // 0 is that of no job

  ~Worker() { stop(); }

  Ticket post(std::function<void()> job);
  bool has_done(Ticket ticket) const;  // or has failed
  void wait(Ticket ticket);            // throws what any job has thrown
  Ticket last_ticket() const { return posted_; }
  void stop();  // after the present job, and for good

 private:
  void serve();

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  Ticket posted_ = 0;
  Ticket done_ = 0;
  std::exception_ptr failure_;
  bool stopped_ = false;
  std::thread thread_;
};

}  // namespace fp64sim
