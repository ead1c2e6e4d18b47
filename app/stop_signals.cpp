#include "app/stop_signals.hpp"

#include <atomic>
#include <chrono>
#include <csignal>

namespace fp64sim {
namespace {

std::atomic<int> last_signal = 0;
std::atomic<double> first_interrupt = 0;

void note(int number) {
  last_signal = number;
  if (number != SIGINT) return;
  // Wrappers such as `timeout` pass one Ctrl-C on twice, within a moment.
  const double now =
      std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  if (first_interrupt == 0) first_interrupt = now;
  if (now - first_interrupt < 1) return;
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) sigaction(number, &action, nullptr);
}

int last_stop_signal() { return last_signal; }

}  // namespace fp64sim
