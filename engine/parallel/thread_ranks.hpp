// Ranks that are threads of this process, so that a run needs no launcher.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/parallel/thread_meeting.hpp"
#include "engine/parallel/transport.hpp"

namespace fp64sim {

// Rank 0 is whichever thread calls `run`. The others sleep between calls, and so keep their OpenMP threads.
class ThreadRanks {
 public:
  explicit ThreadRanks(int count);  // throws MachineError if the system has too few threads
  ~ThreadRanks() { dismiss(); }
  ThreadRanks(const ThreadRanks&) = delete;
  ThreadRanks& operator=(const ThreadRanks&) = delete;

  // Calls `work` on all ranks, with these as its world, and returns once all have finished. If any throws,
  // this throws the error of the lowest.
  void run(const std::function<void()>& work);

 private:
  void serve(int rank);
  void perform(int rank, const std::function<void()>& work);
  void dismiss();

  ThreadMeeting meeting_;
  std::vector<std::unique_ptr<Transport>> transports_;
  std::vector<std::exception_ptr> failures_;
  std::vector<pthread_t> threads_;

  std::mutex mutex_;
  std::condition_variable changed_;
  const std::function<void()>* work_ = nullptr;  // null ends the threads
  std::uint64_t calls_ = 0;
  std::size_t at_work_ = 0;
};

}  // namespace fp64sim
