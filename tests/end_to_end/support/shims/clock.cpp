// Preloaded into fp64sim, this gives its main thread a clock that the machine's speed does not touch.
// Other threads keep the real one, so that heartbeats go on.
//
//   CLOCK_TICK  each reading is this many seconds after the last. With 0 the clock stands still
//   CLOCK_FILE  while this file exists, the clock stands at the seconds that it holds, from the first reading
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <optional>

namespace {

bool is_main_thread() { return gettid() == getpid(); }

std::optional<double> seconds_to_show() {
  static double ticked = 0;
  if (const char* path = std::getenv("CLOCK_FILE")) {
    if (double seconds = 0; std::ifstream(path) >> seconds) return seconds;
  }
  if (const char* tick = std::getenv("CLOCK_TICK")) return ticked += std::strtod(tick, nullptr);
  return std::nullopt;
}

}  // namespace

std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const time_point real(seconds(time.tv_sec) + nanoseconds(time.tv_nsec));
  if (!is_main_thread()) return real;
  static const time_point start = real;
  const std::optional<double> shown = seconds_to_show();
  return shown ? start + duration_cast<duration>(chrono::duration<double>(*shown)) : real;
}

// A wait looks less often as time passes, so under a clock that stands still it would keep a core busy.
extern "C" int nanosleep(const timespec* wanted, timespec* left) {
  constexpr timespec kShortest{0, 2'000'000};
  const bool is_short = wanted->tv_sec == 0 && wanted->tv_nsec < kShortest.tv_nsec;
  const bool lengthens = is_short && std::getenv("CLOCK_TICK") != nullptr;
  const int error = clock_nanosleep(CLOCK_MONOTONIC, 0, lengthens ? &kShortest : wanted, left);
  if (error == 0) return 0;
  errno = error;
  return -1;
}
