#include "kernels/jit/background.hpp"

#include <atomic>
#include <future>
#include <memory>

#include "engine/core/deep_thread.hpp"
#include "engine/core/waiting.hpp"

namespace fp64sim::jit {
namespace {

std::atomic<bool> abandoned = false;

}  // namespace

std::string in_background(std::string_view what, std::function<std::string()> work) {
  const auto task = std::make_shared<std::packaged_task<std::string()>>(std::move(work));
  std::future<std::string> result = task->get_future();
  const std::optional<pthread_t> thread = start_deep_thread([task] { (*task)(); });
  if (!thread) {
    (*task)();
    return result.get();
  }
  try {
    wait_for(what, [&] { return pthread_tryjoin_np(*thread, nullptr) == 0; });
  } catch (...) {
    abandoned = true;
    pthread_detach(*thread);
    throw;
  }
  return result.get();
}

bool has_abandoned_work() { return abandoned; }

}  // namespace fp64sim::jit
