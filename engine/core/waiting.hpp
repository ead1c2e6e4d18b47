// Waits that may be long, such as that for a compiler: they say what they are for, and can be given up.
#pragma once

#include <functional>
#include <string_view>

namespace fp64sim {

// Sleeps until `is_over`. If that takes a few seconds, it logs "waiting for" and `what`.
void sleep_until(std::string_view what, const std::function<bool()>& is_over);

// The same, but this thread's watchers are called meanwhile. So it may throw.
void wait_for(std::string_view what, const std::function<bool()>& is_over);

// Calls them once, from long work that is no sleep.
void let_watchers_look(std::string_view what);

// While it lives, each `wait_for` on its thread calls `look` many times a second. To give up, `look` throws.
class WaitWatcher {
 public:
  explicit WaitWatcher(std::function<void(std::string_view what)> look);
  ~WaitWatcher();
  WaitWatcher(const WaitWatcher&) = delete;
  WaitWatcher& operator=(const WaitWatcher&) = delete;

  void look(std::string_view what) const { look_(what); }

 private:
  std::function<void(std::string_view)> look_;
};

}  // namespace fp64sim
