#include "engine/core/waiting.hpp"

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "engine/core/log.hpp"

namespace fp64sim {
namespace {

using namespace std::chrono_literals;

thread_local std::vector<const WaitWatcher*> watchers;

}  // namespace

void sleep_until(std::string_view what, const std::function<bool()>& is_over) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (bool said = false; !is_over();) {
    const Clock::duration waited = Clock::now() - start;
    if (waited > 3s && !std::exchange(said, true)) log::info("waiting for " + std::string(what));
    std::this_thread::sleep_for(std::clamp<Clock::duration>(waited / 100, 100us, 50ms));  // 1% late at most
  }
}

void let_watchers_look(std::string_view what) {
  for (const WaitWatcher* watcher : watchers) watcher->look(what);
}

void wait_for(std::string_view what, const std::function<bool()>& is_over) {
  sleep_until(what, [&] {
    if (is_over()) return true;
    let_watchers_look(what);
    return false;
  });
}

WaitWatcher::WaitWatcher(std::function<void(std::string_view)> look) : look_(std::move(look)) {
  watchers.push_back(this);
}

WaitWatcher::~WaitWatcher() { std::erase(watchers, this); }

}  // namespace fp64sim
