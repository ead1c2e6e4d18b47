#include "kernels/jit/background.hpp"

#include <pthread.h>

#include <atomic>
#include <future>
#include <memory>

#include "engine/core/waiting.hpp"

namespace fp64sim::jit {
namespace {

using Task = std::packaged_task<std::string()>;

// Compilers recurse deeply, and under `ulimit -s unlimited` a thread's default is only 2 MB.
constexpr std::size_t kStackBytes = std::size_t{256} << 20;

std::atomic<bool> abandoned = false;

void* perform(void* task) {
  (*std::unique_ptr<Task>(static_cast<Task*>(task)))();
  return nullptr;
}

}  // namespace

std::string in_background(std::string_view what, std::function<std::string()> work) {
  auto* task = new Task(std::move(work));
  std::future<std::string> result = task->get_future();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const bool started = pthread_create(&thread, &attributes, perform, task) == 0;
  pthread_attr_destroy(&attributes);
  if (!started) {
    perform(task);
    return result.get();
  }
  try {
    wait_for(what, [&] { return pthread_tryjoin_np(thread, nullptr) == 0; });
  } catch (...) {
    abandoned = true;
    pthread_detach(thread);
    throw;
  }
  return result.get();
}

bool has_abandoned_work() { return abandoned; }

}  // namespace fp64sim::jit
