#include "io/state/worker.hpp"

#include <system_error>

#include "engine/core/float_mode.hpp"
#include "io/folder/disk.hpp"

namespace fp64sim {

Worker::Ticket Worker::post(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  try {
    if (!thread_.joinable() && !stopped_) {
      thread_ = std::thread([this, guards = disk::guards_of_this_thread()] {
        disk::guards_of_this_thread() = guards;
        const DefaultFloatMode mode;
        serve();
      });
    }
  } catch (const std::system_error& error) {
    throw MachineError(std::string("cannot start a thread to write files: ") + error.what(),
                       "see to `ulimit -u`, or do without the thread: FP64SIM_BACKGROUND_BYTES=0");
  }
  jobs_.push_back(std::move(job));
  changed_.notify_all();
  return ++posted_;
}

bool Worker::has_done(Ticket ticket) const {
  const std::lock_guard lock(mutex_);
  return done_ >= ticket || stopped_;
}

void Worker::wait(Ticket ticket) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return done_ >= ticket || stopped_; });
  if (failure_) std::rethrow_exception(failure_);
}

void Worker::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
  jobs_.clear();
}

void Worker::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopped_ || !jobs_.empty(); });
    if (stopped_) return;
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      job();
    } catch (...) {
      failure = std::current_exception();
    }
    job = nullptr;
    lock.lock();
    failure_ = failure;
    stopped_ |= failure != nullptr;
    ++done_;
    changed_.notify_all();
  }
}

}  // namespace fp64sim
