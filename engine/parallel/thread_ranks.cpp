#include "engine/parallel/thread_ranks.hpp"

#include <fmt/core.h>

#include <utility>

#include "engine/core/deep_thread.hpp"
#include "engine/parallel/thread_transport.hpp"
#include "engine/parallel/world.hpp"

namespace fp64sim {

ThreadRanks::ThreadRanks(int count) : meeting_(count), failures_(count) {
  for (int rank = 0; rank < count; ++rank) transports_.push_back(thread_transport(meeting_, rank));
  for (int rank = 1; rank < count; ++rank) {
    const std::optional<pthread_t> thread = start_deep_thread([this, rank] { serve(rank); });
    if (!thread) {
      dismiss();
      throw MachineError(fmt::format("cannot start a thread for each of {} ranks", count),
                         "ask for fewer, or raise the limits that `ulimit -u` and `ulimit -v` show");
    }
    threads_.push_back(*thread);
  }
}

void ThreadRanks::dismiss() {
  {
    const std::lock_guard lock(mutex_);
    work_ = nullptr;
    ++calls_;
  }
  changed_.notify_all();
  for (const pthread_t thread : threads_) pthread_join(thread, nullptr);
}

void ThreadRanks::serve(int rank) {
  std::unique_lock lock(mutex_);
  for (std::uint64_t served = 0;; ++served) {
    changed_.wait(lock, [&] { return calls_ > served; });
    const std::function<void()>* work = work_;
    if (work == nullptr) return;
    lock.unlock();
    perform(rank, *work);
    lock.lock();
    if (--at_work_ == 0) changed_.notify_all();
  }
}

void ThreadRanks::perform(int rank, const std::function<void()>& work) {
  const world::Scope scope(*transports_[rank]);
  std::optional<Error> failure;
  failures_[rank] = nullptr;
  try {
    work();
  } catch (const std::exception&) {
    failures_[rank] = std::current_exception();
    failure = current_error();
  }
  meeting_.leave(rank, failure);
}

void ThreadRanks::run(const std::function<void()>& work) {
  meeting_.reopen();
  std::unique_lock lock(mutex_);
  work_ = &work;
  ++calls_;
  at_work_ = threads_.size();
  lock.unlock();
  changed_.notify_all();
  perform(0, work);
  lock.lock();
  changed_.wait(lock, [&] { return at_work_ == 0; });
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace fp64sim
