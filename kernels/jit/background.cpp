#include "kernels/jit/background.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <memory>

#include "engine/core/deep_thread.hpp"
#include "engine/core/waiting.hpp"

namespace fp64sim::jit {
namespace {

std::atomic<bool> abandoned = false;

struct JobQueue {
  void work() {
    for (std::size_t i = next++; i < tasks.size(); i = next++) tasks[i]();
  }

  std::vector<std::packaged_task<std::string()>> tasks;
  std::atomic<std::size_t> next = 0;
};

}  // namespace

std::size_t most_compilers() {
  constexpr int kMost = 8;  // each takes some hundred MB
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? std::min(CPU_COUNT(&cores), kMost) : 1;
}

std::vector<std::string> in_background(std::string_view what,
                                       std::vector<std::function<std::string()>> jobs) {
  const auto queue = std::make_shared<JobQueue>();
  std::vector<std::future<std::string>> futures;
  futures.reserve(jobs.size());
  for (auto& job : jobs) futures.push_back(queue->tasks.emplace_back(std::move(job)).get_future());

  std::vector<pthread_t> threads;
  for (std::size_t i = std::min(jobs.size(), most_compilers()); i > 0; --i) {
    if (const auto thread = start_deep_thread([queue] { queue->work(); })) threads.push_back(*thread);
  }
  if (threads.empty()) queue->work();
  try {
    wait_for(what, [&] {
      while (!threads.empty() && pthread_tryjoin_np(threads.back(), nullptr) == 0) threads.pop_back();
      return threads.empty();
    });
  } catch (...) {
    abandoned = true;
    queue->next = jobs.size();
    for (const pthread_t thread : threads) pthread_detach(thread);
    throw;
  }

  std::vector<std::string> results;
  results.reserve(futures.size());
  for (auto& future : futures) results.push_back(future.get());
  return results;
}

bool has_abandoned_work() { return abandoned; }

}  // namespace fp64sim::jit
