#include "engine/run/signals.hpp"

#include <atomic>
#include <chrono>
#include <csignal>

namespace fp64sim {
namespace {

const auto kStart = std::chrono::steady_clock::now();
std::atomic<int> last_signal = 0;
std::atomic<double> first_interrupt = 0;

void note(int number) {
  last_signal = number;
  if (number != SIGINT) return;
  // Wrappers such as `timeout` pass one Ctrl-C on twice, within a moment.
  if (first_interrupt == 0) first_interrupt = seconds_since_start();
  if (seconds_since_start() - first_interrupt < 1) return;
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

int caught_signal() { return last_signal; }

void pretend_signal(int number) { last_signal = number; }

std::string signal_name(int number) {
  if (number == SIGUSR1) return "SIGUSR1";
  return number == SIGTERM ? "SIGTERM" : "SIGINT";
}

double seconds_since_start() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - kStart).count();
}

}  // namespace fp64sim
